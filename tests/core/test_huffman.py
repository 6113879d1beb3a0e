"""Legal JPEGs that no usual encoder writes, made from random coefficients."""

import itertools

import numpy as np
import pytest
from core.test_decode import assert_window, is_native, random_window
from support import pillow_image

DC_SYMBOLS = list(range(12))
AC_SYMBOLS = [0x00, 0xF0, *(run << 4 | size for run in range(16) for size in range(1, 8))]

# The lengths of `count` codes.
CODE_LENGTHS = {
    "all 7 bits": lambda count: [7] * count,
    "all 16 bits": lambda count: [16] * count,
    "unary, then 16 bits": lambda count: [*range(1, 10), *[16] * (count - 9)],
    "8 to 15 bits": lambda count: sorted(8 + i % 8 for i in range(count)),
}
# Blocks wide and high in an MCU, by component.
LAYOUTS = {
    "1 block": [(1, 1)],
    "6 blocks": [(2, 2), (1, 1), (1, 1)],
    "8 blocks": [(4, 1), (2, 1), (2, 1)],
    "9 blocks": [(1, 3), (1, 3), (1, 3)],
}


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2, "big") + bytes(body)


def huffman_table(rng, slot, symbols, lengths):
    """Its segment, and each symbol's code as a string of bits."""
    symbols = rng.permutation(symbols).tolist()
    codes, code = {}, 0
    for symbol, (before, length) in zip(symbols, itertools.pairwise([0, *lengths]), strict=True):
        code <<= length - before
        codes[symbol] = f"{code:0{length}b}"
        code += 1
    return segment(0xC4, [slot, *(lengths.count(n) for n in range(1, 17)), *symbols]), codes


def coded(codes, run, value):
    size = abs(value).bit_length()
    return codes[run << 4 | size] + (f"{(value - (value < 0)) % (1 << size):0{size}b}" * bool(size))


def random_block(rng, dc_codes, ac_codes, dc_change):
    bits, last = coded(dc_codes, 0, dc_change), 0
    for position in np.flatnonzero(rng.random(63) < rng.choice([0, 0.05, 0.3, 1])) + 1:
        sixteens, run = divmod(int(position) - last - 1, 16)
        value = int(rng.choice([-1, 1]) * rng.integers(1, 2 ** rng.integers(1, 8)))
        bits += ac_codes[0xF0] * sixteens + coded(ac_codes, run, value)
        last = int(position)
    return bits + ac_codes[0] * (last < 63)


def handmade_jpeg(rng, width, height, layout, lengths):
    """Each component has tables of its own."""
    frame, scan, tables, codes = [], [], b"", []
    for c, (wide, high) in enumerate(layout):
        frame += [c + 1, wide << 4 | high, 0]
        scan += [c + 1, c << 4 | 3 - c]
        dc_table, dc_codes = huffman_table(rng, c, DC_SYMBOLS, lengths(len(DC_SYMBOLS)))
        ac_table, ac_codes = huffman_table(rng, 0x13 - c, AC_SYMBOLS, lengths(len(AC_SYMBOLS)))
        tables += dc_table + ac_table
        codes.append((dc_codes, ac_codes))
    blocks, dc = [], [0] * len(layout)
    for _ in range(-(-width // (8 * layout[0][0])) * -(-height // (8 * layout[0][1]))):
        for c, (wide, high) in enumerate(layout):
            for _ in range(wide * high):
                before, dc[c] = dc[c], int(rng.integers(-600, 600))
                blocks.append(random_block(rng, *codes[c], dc[c] - before))
    bits = "".join(blocks)
    bits += "1" * (-len(bits) % 8)
    size = [*height.to_bytes(2, "big"), *width.to_bytes(2, "big")]
    return b"".join(
        [
            b"\xff\xd8",
            segment(0xDB, [0, *[1] * 64]),
            segment(0xC1, [8, *size, len(layout), *frame]),
            tables,
            segment(0xDA, [len(layout), *scan, 0, 63, 0]),
            int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0"),
            b"\xff\xd9",
        ]
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("lengths", CODE_LENGTHS)
def test_any_code_and_any_mcu(kernels, layout, lengths):
    rng = np.random.default_rng(0)
    data = handmade_jpeg(rng, 190, 70, LAYOUTS[layout], CODE_LENGTHS[lengths])
    assert is_native(data)
    expected = np.asarray(pillow_image(data))
    assert expected.std() > 30
    for window in (0, 0, 190, 70), *(random_window(rng, 190, 70) for _ in range(5)):
        assert_window(data, expected, window, backend="native")
