"""Files of any size for each feature. Each function yields the parts of about `size` bytes.

Text is the standard library. The rest is generated, since real data does not come in every size.
"""

import base64
import io
import itertools
import json
import math
import random
import sysconfig
import tarfile
import wave
import zlib
from pathlib import Path

import numpy as np

PART = 1 << 22


def _cut(parts, size):
    for part in parts:
        yield part[:size]
        if (size := size - len(part)) <= 0:
            return
    raise ValueError(f"this Python has {size:,} bytes too little source")


def _counts(total, step):
    return (min(step, total - done) for done in range(0, total, step))


def text(size, seed):
    library = Path(sysconfig.get_path("stdlib"))
    paths = sorted(each for each in library.rglob("*.py") if "site-packages" not in each.parts)
    return _cut(map(Path.read_bytes, paths), size)


def noise(size, seed):
    return map(random.Random(seed).randbytes, _counts(size, PART))


def log(size, seed):
    """A service that mostly says the same."""
    draw, usual = random.Random(seed), b"INFO GET /health 200 from 10.0.0.1, all is well\n"
    spells = (
        usual * draw.randrange(2000) + b"WARN slow query, %d ms\n" % draw.randrange(10_000)
        for _ in itertools.count()
    )
    return _cut(spells, size)


def events(size, seed):
    draw = random.Random(seed)
    lines = (
        b'{"time": %d, "user": %d, "action": "%s", "path": "/items/%d", "ms": %.1f}\n'
        % (
            1_700_000_000 + 3 * number + draw.randrange(3),
            draw.paretovariate(0.6),
            draw.choice([b"view", b"view", b"search", b"buy"]),
            draw.randrange(500),
            draw.expovariate(0.02),
        )
        for number in itertools.count()
    )
    return _cut(lines, size)


def checkpoint(size, seed):
    """Matrices of bfloat16 in a safetensors file."""
    columns, header, stop = min(size // 64, 1024), {}, 0
    for number, rows in enumerate(_counts(size // 2 // columns, 4096)):
        start, stop = stop, stop + 2 * rows * columns
        entry = {"dtype": "BF16", "shape": [rows, columns], "data_offsets": [start, stop]}
        header[f"layers.{number}.weight"] = entry
    stored, draw = json.dumps(header).encode(), np.random.default_rng(seed)
    yield len(stored).to_bytes(8, "little") + stored
    weights = draw.standard_normal(min(stop, 2 * PART), np.float32) * np.float32(0.02)
    halves = (weights.view(np.uint32) >> 16).astype(np.uint16)
    for count in _counts(stop // 2, PART):
        yield (halves[:count] ^ draw.integers(0, 128, count, np.uint16)).tobytes()


def _field(rows, columns, draw):
    """Waves and a little noise."""
    down, across = draw.standard_normal(rows).cumsum(), draw.standard_normal(columns).cumsum()
    waves = np.outer(np.sin(down / 20), np.cos(across / 20)).astype(np.float32)
    return 100 * waves + 4 * draw.random((rows, columns), np.float32)


def array(size, seed):
    """A grid of float32 with two decimals, in a .npy file."""
    columns, draw = min(math.isqrt(size // 4), 2000), np.random.default_rng(seed)
    rows, header = size // 4 // columns, io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (rows, columns)}
    np.lib.format.write_array_header_1_0(header, fields)
    yield header.getvalue()
    for count in _counts(rows, 1000):
        yield _field(count, columns, draw).round(2).tobytes()


def image(size, seed):
    """A colour picture in a PPM file."""
    side, draw = math.isqrt(size // 3), np.random.default_rng(seed)
    yield b"P6 %d %d 255\n" % (side, side)
    light = 128 + _field(side, side, draw)
    channels = [light + _field(side, side, draw) / 5 for _ in range(3)]
    yield np.dstack(channels).clip(0, 255).astype(np.uint8).tobytes()


def jpeg(size, seed):
    from PIL import Image

    file = io.BytesIO()
    Image.open(io.BytesIO(b"".join(image(20 * size, seed)))).save(file, "JPEG", quality=90)
    yield file.getvalue()


def sound(size, seed):
    """Stereo of 16 bits in a WAV file."""
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((2, 2, 44100, 0, "NONE", ""))
        writer.writeframes((100 * _field(size // 4, 2, np.random.default_rng(seed))).astype("<i2"))
    yield file.getvalue()


def _pages(size, seed):
    """Stretches of 8 kB of generated lines."""
    lines = io.BytesIO(b"".join(events(size, seed)))
    return iter(lambda: lines.read(8000), b"")


def document(size, seed):
    """Zlib streams, as in a PDF file."""
    return (b"stream\n%s\nendstream\n" % zlib.compress(each) for each in _pages(5 * size, seed))


def mail(size, seed):
    return (b"Subject: log\n\n%s\n" % base64.encodebytes(x) for x in _pages(size * 3 // 4, seed))


def folder(size, seed):
    """A tar of small files."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        for number, page in enumerate(_pages(size, seed)):
            member = tarfile.TarInfo(f"logs/{number}.jsonl")
            member.size = len(page)
            tar.addfile(member, io.BytesIO(page))
    yield file.getvalue()
