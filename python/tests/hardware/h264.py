"""Writes a picture as H.264 without compression, so that a decoder's every pixel is known."""

BLOCK = 16
I_SLICE, I_PCM = 7, 25
SEQUENCE_PARAMETERS, PICTURE_PARAMETERS, IDR_SLICE = 7, 8, 5


def unsigned(number):
    """Return the Exp-Golomb code, which for 0 is also the signed one."""
    digits = f"{number + 1:b}"
    return "0" * (len(digits) - 1) + digits


def padded(bits):
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8, "big")


def unit(kind, payload):
    assert b"\0\0" not in payload, "that would need escaping"
    return b"\0\0\0\1" + bytes([0x60 | kind]) + payload


def encode(luma, cb, cr):
    """Return one frame. Its sides are multiples of 16, its chroma is 4:2:0, and no sample is 0."""
    rows, columns = (side // BLOCK for side in luma.shape)
    sequence = (
        f"{66:08b}{0xC0:08b}{40:08b}"  # constrained baseline, level 4
        + "".join(map(unsigned, [0, 0, 2, 1]))  # id, 4-bit frame numbers, no reordering, 1 frame
        + "0"
        + unsigned(columns - 1)
        + unsigned(rows - 1)
        + "1100"  # frames only, with no cropping and no display hints
    )
    picture = "11" + "00" + "111" + "000" + "111" + "000"  # CAVLC, and every default
    bits = unsigned(0) + unsigned(I_SLICE) + unsigned(0) + "0000" + unsigned(0) + "00" + unsigned(0)
    body = b""
    for row in range(rows):
        for column in range(columns):
            body += padded(bits + unsigned(I_PCM))
            bits = ""
            for plane, side in [(luma, BLOCK), (cb, BLOCK // 2), (cr, BLOCK // 2)]:
                top, left = row * side, column * side
                body += plane[top : top + side, left : left + side].tobytes()
    return (
        unit(SEQUENCE_PARAMETERS, padded(sequence + "1"))
        + unit(PICTURE_PARAMETERS, padded(picture + "1"))
        + unit(IDR_SLICE, body + padded("1"))
    )
