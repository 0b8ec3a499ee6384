// The fake nvJPEG's codec. It writes real JPEG files that hold only the mean of each 8x8 block, so a test can
// check pitch and channel order with any decoder. It reads those files back; any other JPEG decodes to
// mid-grey.
#ifndef GPUSIM_NVJPEG_CODEC_H
#define GPUSIM_NVJPEG_CODEC_H

#include <stdbool.h>
#include <stddef.h>

// Red, green and blue, wherever they lie. In a grey picture all three are the same bytes.
typedef struct {
    unsigned char *channel[3];
    size_t pitch, step;
    int width, height;
    bool grey;
} codec_picture;

typedef struct {
    int width, height, components;
} codec_header;

// Returns a file that the caller frees, or NULL.
unsigned char *codec_encode(const codec_picture *picture, size_t *length);
bool codec_read_header(const unsigned char *data, size_t length, codec_header *header);
void codec_decode(const unsigned char *data, size_t length, const codec_picture *picture);

#endif
