"""Seeded JPEG files: from Pillow, and from a plain writer of T.81 that can be unusual."""

import io
import itertools
import struct

import numpy as np
from pictures import photo, random_bytes

SEQUENTIAL = [((0, 1, 2), 0, 63, 0, 0)]
PROGRESSIVE = [
    ((0, 1, 2), 0, 0, 0, 1),
    ((0,), 1, 5, 0, 2),
    ((1,), 1, 63, 0, 0),
    ((2,), 1, 63, 0, 1),
    ((0,), 6, 63, 0, 2),
    ((0,), 1, 63, 2, 1),
    ((0, 1, 2), 0, 0, 1, 0),
    ((2,), 1, 63, 1, 0),
    ((0,), 1, 63, 1, 0),
]
"""Each scan has its components, its first and last place, and its last and its own shift."""

# Every code has the same length, so a symbol's code is its rank.
_DC_SYMBOLS = bytes(range(16))
_AC_SYMBOLS = bytes(each for each in range(256) if each & 15 < 15)


def by_pillow(height=48, width=64, mode="RGB", seed=0, grain=64, **options):
    from PIL import Image

    shape = height, width, len(mode)
    samples = photo(*shape, seed=seed) // 2 + random_bytes(shape, seed) % grain
    image = Image.frombytes(mode, (width, height), samples.astype(np.uint8).tobytes())
    image.save(file := io.BytesIO(), "JPEG", **{"quality": 90} | options)
    return file.getvalue()


def segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


def with_thumbnail(file, thumbnail):
    return file[:2] + segment(0xE1, b"Exif\0\0" + bytes(40) + thumbnail + b"\0\0") + file[2:]


def coefficients(height, width, samplings, seed=0):
    """For each component, blocks that fill whole MCUs and fall off with frequency."""
    widest, tallest = np.max(samplings, 0)
    rows, columns, planes = -(-height // (8 * tallest)), -(-width // (8 * widest)), []
    for index, (across, down) in enumerate(samplings):
        shape = rows * down, columns * across, 64
        signed = random_bytes(shape, seed + index).astype(int) - 128
        falling = np.arange(64) * (1 + random_bytes((*shape[:2], 1), seed + 9) % 16) + 2
        planes.append(abs(signed) // falling * np.sign(signed))
    return planes


class _Scan:
    def __init__(self, first, last, previous, shift, longest_run):
        self.first, self.last, self.refines, self.shift = first, last, previous > 0, shift
        self.longest_run = longest_run if first else 1
        self.bits, self.corrections, self.run, self.last_dc = "", "", 0, {}

    def value(self, symbols, zeros, value):
        size = abs(value).bit_length()
        self.bits += f"{symbols.index(16 * zeros + size):08b}"
        self.bits += f"{value - (value < 0) & (1 << size) - 1:0{size}b}" * (size > 0)

    def end_run(self):
        if self.run:
            size = self.run.bit_length() - 1
            self.bits += f"{_AC_SYMBOLS.index(16 * size):08b}" + f"{self.run:b}"[1:]
        self.bits, self.corrections, self.run = self.bits + self.corrections, "", 0

    def dc(self, component, value):
        if self.refines:
            self.bits += str(value & 1)
        else:
            self.value(_DC_SYMBOLS, 0, value - self.last_dc.get(component, 0))
            self.last_dc[component] = value

    def ac(self, values):
        sizes = [abs(each) >> self.shift for each in values]
        new = [size == 1 if self.refines else size > 0 for size in sizes]
        end, zeros = max((k + 1 for k in range(len(new)) if new[k]), default=0), 0
        if end:
            self.end_run()
        for k, size in enumerate(sizes):
            while size and zeros > 15 and k < end:
                self.value(_AC_SYMBOLS, 15, 0)
                self.end_run()
                zeros -= 16
            if new[k]:
                self.value(_AC_SYMBOLS, zeros, size if values[k] > 0 else -size)
                self.end_run()
            elif size:
                self.corrections += str(size & 1)
            zeros = 0 if new[k] else zeros + (not size)
        self.run += end < len(sizes)
        if self.run == self.longest_run:
            self.end_run()

    def interval(self, blocks, padding):
        for component, block in blocks:
            if not self.first:
                self.dc(component, int(block[0]) >> self.shift)
            if self.last:
                self.ac(block[max(self.first, 1) : self.last + 1].tolist())
        self.end_run()
        bits = self.bits + (padding * 8)[: -len(self.bits) % 8]
        return int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")


def _mcus(planes, samplings, size, components):
    widest, tallest = np.max(samplings, 0)
    if len(components) == 1:
        across, down = samplings[components[0]]
        counts = -(-size[0] * down // (8 * tallest)), -(-size[1] * across // (8 * widest))
        return [[(0, planes[components[0]][at])] for at in np.ndindex(counts)]
    return [
        [
            (each, planes[each][row * samplings[each][1] + y, column * samplings[each][0] + x])
            for each in components
            for y, x in np.ndindex(samplings[each][::-1])
        ]
        for row, column in np.ndindex(-(-size[0] // (8 * tallest)), -(-size[1] // (8 * widest)))
    ]


def written(
    size=(40, 56),
    samplings=((2, 2), (1, 1), (1, 1)),
    scans=SEQUENTIAL,
    planes=None,
    restart=0,
    padding="1",
    longest_run=32767,
    after_scan=b"",
):
    """Its runs of blocks go on to `longest_run`, however many correction bits they hold."""
    planes = planes or coefficients(*size, samplings)
    frame = struct.pack(">BHHB", 8, *size, len(samplings))
    frame += b"".join(bytes([n + 1, 16 * x + y, n > 0]) for n, (x, y) in enumerate(samplings))
    file = b"\xff\xd8" + segment(0xDB, bytes([0, *range(2, 66), 1, *range(5, 133, 2)]))
    file += segment(0xC0 if scans[0][2] else 0xC2, frame)
    for slot, symbols in (0, _DC_SYMBOLS), (16, _AC_SYMBOLS):
        file += segment(0xC4, bytes([slot, *[0] * 7, len(symbols), *[0] * 8]) + symbols)
    file += segment(0xDD, struct.pack(">H", restart)) * bool(restart)
    for components, first, last, previous, shift in scans:
        names = itertools.chain.from_iterable((each + 1, 0) for each in components)
        file += segment(0xDA, bytes([len(components), *names, first, last, 16 * previous + shift]))
        mcus = _mcus(planes, samplings, size, components)
        for count, at in enumerate(range(0, len(mcus), step := restart or len(mcus))):
            blocks = itertools.chain.from_iterable(mcus[at : at + step])
            file += bytes([0xFF, 0xD0 + (count - 1) % 8]) * (count > 0)
            file += _Scan(first, last, previous, shift, longest_run).interval(blocks, padding)
        file += after_scan
    return file + b"\xff\xd9"


def with_long_runs():
    """Its last scan is one run, with more correction bits than libjpeg would hold back."""
    planes = coefficients(40, 56, [(1, 1)])
    scans = [((0,), 0, 0, 0, 0), ((0,), 1, 63, 0, 1), ((0,), 1, 63, 1, 0)]
    return written((40, 56), [(1, 1)], scans, [planes[0] % 2 + 2])
