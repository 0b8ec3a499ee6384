#include "nvjpeg_codec.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The quantiser is 8, so a block's first coefficient is its mean less 128. The DC table spells each of its 12
// categories in 4 bits, and the AC table holds only "end of block", a single 0.
enum { BLOCK = 8, CATEGORIES = 12, CATEGORY_BITS = 4, MID_GREY = 128 };
enum { SOF0 = 0xc0, SOF3 = 0xc3, DHT = 0xc4, EOI = 0xd9, SOS = 0xda, DQT = 0xdb };

static const unsigned char signature[] = {0xff, 0xd8, 0xff, 0xfe, 0, 8, 'g', 'p', 'u', 's', 'i', 'm'};

typedef struct {
    FILE *file;
    unsigned byte;
    int used; // bits of byte that are written, or that are left to read
} bit_stream;

static void put_bits(bit_stream *out, unsigned value, int count) {
    while (count-- > 0) {
        out->byte = (out->byte << 1 | (value >> count & 1)) & 0xff;
        if (++out->used < 8)
            continue;
        fputc((int)out->byte, out->file);
        if (out->byte == 0xff)
            fputc(0, out->file);
        out->used = 0;
    }
}

static int get_bits(bit_stream *in, int count) {
    int value = 0;
    while (count-- > 0) {
        if (in->used == 0) {
            in->byte = (unsigned)fgetc(in->file);
            if (in->byte == 0xff)
                fgetc(in->file);
            in->used = 8;
        }
        value = value << 1 | (int)(in->byte >> --in->used & 1);
    }
    return value;
}

static void put_segment(FILE *file, int marker, const unsigned char *body, size_t size) {
    fprintf(file, "\xff%c%c%c", marker, 0, (int)size + 2);
    fwrite(body, 1, size, file);
}

static void put_headers(FILE *file, int width, int height, int components) {
    unsigned char quantiser[65], dc[17 + CATEGORIES] = {0x00, [CATEGORY_BITS] = CATEGORIES},
                                         ac[18] = {0x10, 1};
    memset(quantiser, BLOCK, sizeof quantiser);
    quantiser[0] = 0;
    for (int i = 0; i < CATEGORIES; i++)
        dc[17 + i] = (unsigned char)i;
    unsigned char frame[] = {
        8, height >> 8, height & 0xff, width >> 8, width & 0xff, components, 1, 0x11, 0, 2, 0x11,
        0, 3,           0x11,          0};
    unsigned char colour_scan[] = {3, 1, 0, 2, 0, 3, 0, 0, 63, 0}, grey_scan[] = {1, 1, 0, 0, 63, 0};
    fwrite(signature, 1, sizeof signature, file);
    put_segment(file, DQT, quantiser, sizeof quantiser);
    put_segment(file, SOF0, frame, 6 + 3 * (size_t)components);
    put_segment(file, DHT, dc, sizeof dc);
    put_segment(file, DHT, ac, sizeof ac);
    put_segment(file, SOS, components == 1 ? grey_scan : colour_scan, 4 + 2 * (size_t)components);
}

static unsigned char *sample(const codec_picture *picture, int channel, int x, int y) {
    return picture->channel[channel] + (size_t)y * picture->pitch + (size_t)x * picture->step;
}

// The block's luma and chroma, each centred on 0.
static void block_means(const codec_picture *picture, int left, int top, int means[3]) {
    double rgb[3] = {0}, count = 0;
    for (int y = top; y < top + BLOCK && y < picture->height; y++)
        for (int x = left; x < left + BLOCK && x < picture->width; x++, count++)
            for (int c = 0; c < 3; c++)
                rgb[c] += *sample(picture, c, x, y);
    double luma = 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2];
    means[0] = (int)lround(luma / count) - MID_GREY;
    means[1] = (int)lround((rgb[2] - luma) / 1.772 / count);
    means[2] = (int)lround((rgb[0] - luma) / 1.402 / count);
}

static void fill_block(const codec_picture *picture, int left, int top, const int means[3]) {
    double luma = means[0] + MID_GREY, cb = picture->grey ? 0 : means[1], cr = picture->grey ? 0 : means[2];
    double rgb[3] = {luma + 1.402 * cr, luma - 0.344136 * cb - 0.714136 * cr, luma + 1.772 * cb};
    for (int c = 0; c < 3; c++) {
        unsigned char value = (unsigned char)lround(fmin(fmax(rgb[c], 0), 255));
        for (int y = top; y < top + BLOCK && y < picture->height; y++)
            for (int x = left; x < left + BLOCK && x < picture->width; x++)
                *sample(picture, c, x, y) = value;
    }
}

static void put_difference(bit_stream *out, int difference) {
    int category = 0;
    while (abs(difference) >> category)
        category++;
    put_bits(out, (unsigned)category, CATEGORY_BITS);
    put_bits(out, (unsigned)(difference < 0 ? difference - 1 : difference), category);
    put_bits(out, 0, 1);
}

static int get_difference(bit_stream *in) {
    int category = get_bits(in, CATEGORY_BITS);
    int value = get_bits(in, category);
    get_bits(in, 1);
    return category && value < 1 << (category - 1) ? value - (1 << category) + 1 : value;
}

unsigned char *codec_encode(const codec_picture *picture, size_t *length) {
    char *data;
    bit_stream out = {.file = open_memstream(&data, length)};
    if (!out.file)
        return NULL;
    int components = picture->grey ? 1 : 3, previous[3] = {0};
    put_headers(out.file, picture->width, picture->height, components);
    for (int top = 0; top < picture->height; top += BLOCK) {
        for (int left = 0; left < picture->width; left += BLOCK) {
            int means[3];
            block_means(picture, left, top, means);
            for (int c = 0; c < components; c++)
                put_difference(&out, means[c] - previous[c]);
            memcpy(previous, means, sizeof means);
        }
    }
    put_bits(&out, 0xff, (8 - out.used) % 8);
    fprintf(out.file, "\xff%c", EOI);
    fclose(out.file);
    return (unsigned char *)data;
}

// Walks the segments, and returns where the scan's data starts, or 0.
static size_t read_segments(const unsigned char *data, size_t length, codec_header *header) {
    *header = (codec_header){0};
    if (length < 2 || memcmp(data, signature, 2) != 0)
        return 0;
    for (size_t at = 2; at + 10 <= length && data[at] == 0xff;) {
        const unsigned char *segment = data + at;
        at += 2 + (size_t)(segment[2] << 8 | segment[3]);
        if (segment[1] >= SOF0 && segment[1] <= SOF3)
            *header = (codec_header){segment[7] << 8 | segment[8], segment[5] << 8 | segment[6], segment[9]};
        if (segment[1] == SOS)
            return at < length && header->width && header->height ? at : 0;
    }
    return 0;
}

bool codec_read_header(const unsigned char *data, size_t length, codec_header *header) {
    return read_segments(data, length, header) != 0;
}

void codec_decode(const unsigned char *data, size_t length, const codec_picture *picture) {
    codec_header header;
    size_t scan = read_segments(data, length, &header);
    bit_stream in = {0};
    if (scan > sizeof signature && memcmp(data, signature, sizeof signature) == 0)
        in.file = fmemopen((void *)(data + scan), length - scan, "r");
    int means[3] = {0};
    for (int top = 0; top < picture->height; top += BLOCK) {
        for (int left = 0; left < picture->width; left += BLOCK) {
            for (int c = 0; in.file && c < header.components && c < 3; c++)
                means[c] += get_difference(&in);
            fill_block(picture, left, top, means);
        }
    }
    if (in.file)
        fclose(in.file);
}
