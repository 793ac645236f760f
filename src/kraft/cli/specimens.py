"""Small made-up files of each kind, which lead through the code that real ones do."""

import base64
import gzip
import io
import json
import struct
import wave
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.transforms import type1

_ARRAY_TYPES = "u1", "i2", "i4", "i8", "f2", "f4", "f8"


def _noise(size: int, seed: int = 0) -> bytes:
    return np.random.default_rng(seed).bytes(size)


def _surface(*shape: int) -> NDArray[np.float64]:
    """Smooth values from 0 to 100, with a little noise."""
    waves = np.sin(np.indices(shape) / 9).mean(axis=0)
    values: NDArray[np.float64] = 48 + 48 * waves + 4 * np.random.default_rng(0).random(shape)
    return values


def prose(words: int, seed: int = 0) -> bytes:
    draw = np.random.default_rng(seed)
    known = [bytes(97 + each % 26 for each in _noise(2 + n % 7, n)) for n in range(500)] + [b".\n"]
    return b" ".join(known[-number % len(known)] for number in draw.zipf(1.3, words))


def lines(count: int) -> list[bytes]:
    times, sizes = np.arange(count) * 7, np.random.default_rng(0).zipf(1.5, count)
    return [
        b"2024-05-01 %02d:%02d:%02d,host-%d,%d,%.2f,%s\n"
        % (time // 3600, time // 60 % 60, time % 60, size % 5, size, time / 9, b"%08x" % size**3)
        for time, size in zip(times.tolist(), sizes.tolist(), strict=True)
    ]


def checkpoint(noise: float) -> bytes:
    """A safetensors file with each width of element. Those of other `noise` are its fine-tunes."""
    draw = np.random.default_rng(0)
    weights = draw.normal(0, 0.02, (64, 128)) * draw.lognormal(0, 1, (64, 1))
    weights = (weights + noise * draw.normal(size=weights.shape)).astype("<f4")
    tensors: dict[str, NDArray[Any]] = {
        "F32": weights,
        "F32 halves": weights.astype("<f2").astype("<f4"),
        "F32 upper": weights.view("<u4") >> 16 << 16,
        "F32 pruned": weights * (weights > 0),
        "F16": weights.astype("<f2"),
        "BF16": (weights.view("<u4") >> 16).astype("<u2"),
        "F8_E5M2": (weights.astype("<f2").view("<u2") >> 8).astype("u1"),
        "F64": weights.astype("<f8"),
        "I8": (weights * 99).astype("i1"),
    }
    header, start = {}, 0
    for name, values in tensors.items():
        offsets = [start, start := start + values.nbytes]
        header[name] = {"dtype": name.split()[0], "shape": values.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    return b"".join([struct.pack("<Q", len(text)), text, *(x.tobytes() for x in tensors.values())])


def _gguf(rows: int) -> bytes:
    """One matrix of type Q8_0, whose blocks are a scale and 32 weights."""
    blocks = np.zeros(4 * rows, [("scale", "<f2"), ("weights", "i1", 32)])
    blocks["scale"], blocks["weights"] = 0.01, np.random.default_rng(0).normal(0, 9, (4 * rows, 32))
    header = b"GGUF" + struct.pack("<IQQQcIQQIQ", 3, 1, 0, 1, b"w", 2, 128, rows, 8, 0)
    return header + bytes(-len(header) % 32) + blocks.tobytes()


def _wav() -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((2, 2, 8000, 0, "NONE", ""))
        sound.writeframes((_surface(9000, 2) * 99).astype("<i2").tobytes())
    return file.getvalue()


def _arrays() -> Iterator[bytes]:
    values = _surface(64, 96)
    arrays = [values.astype(each) for each in _ARRAY_TYPES]
    for each in "f4", "f8":
        kinds = values.round(2), np.where(values < 20, np.nan, values), np.sqrt(values // 9)
        arrays += [kind.astype(each) for kind in kinds]
    arrays.append(np.frombuffer(_noise(8000), "f4").reshape(50, -1)[np.arange(300) ** 2 % 50])
    for array in *arrays, values.astype("i8") * 1000, (values // 30).astype("i4").repeat(9):
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()


def _png(pixels: NDArray[Any], colour_type: int) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width = pixels.shape[:2]
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, colour_type)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [b"IHDR" + header, b"IDAT" + rows, b"IEND"]))


def _jpeg(side: int) -> bytes:
    """Grey and baseline. Its codes have one length, so a symbol's code is its number."""

    def segment(marker: int, body: bytes) -> bytes:
        return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body

    table = bytes([0, 0, 0, 8]) + bytes(12) + bytes(range(8))
    bits = ""
    for draw in _noise((side // 8) ** 2):  # A step of 1, five coefficients of 1, and the end.
        bits += "".join(f"0001{draw >> (n == 0) & 1}" for n in range(6)) + "0000"
    bits += "1" * (-len(bits) % 8)
    return b"".join(
        [
            b"\xff\xd8" + segment(0xDB, b"\0" + b"\x08" * 64),
            segment(0xC0, struct.pack(">BHH", 8, side, side) + b"\1\1\x11\0"),
            segment(0xC4, b"\x00" + table + b"\x10" + table),
            segment(0xDA, b"\1\1\0\0\x3f\0"),
            int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0") + b"\xff\xd9",
        ]
    )


def _packed(text: bytes) -> Iterator[bytes]:
    yield gzip.compress(text)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("text", text)
    yield file.getvalue()
    yield b"".join(zlib.compress(text[start : start + 999]) for start in range(0, len(text), 999))
    yield b"mail\n" + base64.encodebytes(gzip.compress(text))
    font = np.frombuffer(bytearray(b"\0" + text + b"currentfile closefile"), "u1")
    type1.apply_cipher(font, type1.EEXEC_KEY, True)
    yield b"%!FontType1 currentfile eexec " + font.tobytes()


def specimens() -> Iterator[bytes]:
    text, ramp = prose(9000), _surface(1 << 15).astype("u1")
    yield from (text[:99], text[:3000], text, text + _noise(9000) * 3 + text, b"".join(lines(4000)))
    yield bytes(np.random.default_rng(0).integers(0, 200, 1 << 16, "u1")) + _noise(99) * 9
    yield np.column_stack([ramp, ramp // 9, np.zeros_like(ramp)]).tobytes()
    yield b"".join(
        b"\x55\x48\x89\xe5\xe8" + struct.pack("<i", -10 * n) + b"\xc3" for n in range(4000)
    )
    yield text.replace(b"e ", b"e\r\n        ").replace(b"a ", b"a\r\n    ")
    yield from (checkpoint(0), _gguf(256), _wav())
    yield from _arrays()
    yield b"P5 64 64 255\n" + _surface(64, 64).astype("u1").tobytes()
    yield _png(_surface(64, 64, 3).astype("u1"), colour_type=2)
    yield _png((_surface(64, 64) * 600).astype(">u2"), colour_type=0)
    yield _jpeg(256)
    yield from _packed(text)
