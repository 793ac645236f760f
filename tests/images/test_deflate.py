"""The record of a deflate stream: tiny for the encoders it knows, and exact for any other."""

import contextlib
import dataclasses
import random
import zlib

import numpy as np
import pytest
from archives import flipped, noise, prose
from pictures import photo, scanlines
from zlib_ng import zlib_ng
from zopfli import zlib as zopfli

from kraft import KraftError
from kraft.support.parameters import bounds
from kraft.support.wire import Fields
from kraft.transforms.deflate import reconstruction
from kraft.transforms.deflate.settings import PRESETS, Settings

TEXT = prose(150_000)
MIXED = prose(40_000) + bytes(3000) + scanlines(photo(100, 150)) + noise(2000) * 3


def deflate(data, level=6, window=15, memory=8, strategy=0, library=zlib):
    packer = library.compressobj(level, zlib.DEFLATED, -window, memory, strategy)
    return packer.compress(data) + packer.flush()


def record_of(stream, window=15):
    """The record, shown to give `stream` again from zlib's own reading of it."""
    content = np.frombuffer(zlib.decompress(stream, -15), np.uint8)
    record = reconstruction.describe(np.frombuffer(stream, np.uint8), content, 1 << window)
    assert reconstruction.rebuild(content, memoryview(record), len(stream)).tobytes() == stream
    return record


def bits(*fields):
    """Pairs of a number and its width, the lowest bit first."""
    text = "".join(f"{value:0{width}b}"[::-1] for value, width in fields)
    return int(text[::-1], 2).to_bytes(-(-len(text) // 8), "little")


@pytest.mark.parametrize("level", range(1, 10))
@pytest.mark.parametrize("library", [zlib, zlib_ng])
def test_known_encoders_are_predicted(library, level):
    stream = deflate(TEXT, level, library=library)
    assert len(record_of(stream)) <= len(stream) // 1000


@pytest.mark.parametrize(
    "strategy", [zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED]
)
@pytest.mark.parametrize(("window", "memory"), [(15, 9), (15, 8), (12, 5), (9, 1)])
def test_strategies_windows_and_memory_levels_are_predicted(strategy, window, memory):
    stream = deflate(MIXED, 6, window, memory, strategy)
    assert len(record_of(stream, window)) <= len(stream) // 100


def test_codes_that_reach_the_length_limit_are_predicted():
    counts = [1, 2]
    while len(counts) < 20:
        counts.append(counts[-1] + counts[-2])
    data = b"".join(bytes([symbol]) * count for symbol, count in enumerate(counts))
    assert len(record_of(deflate(data, memory=9, strategy=zlib.Z_HUFFMAN_ONLY))) < 12


def test_an_optimising_encoder_costs_a_fraction_of_its_stream():
    stream = zopfli.compress(TEXT[:40_000], numiterations=2)[2:-4]
    assert len(record_of(stream)) < len(stream) // 6


def test_every_short_length():
    for size in range(300):
        for level in 0, 1, 6:
            assert len(record_of(deflate((TEXT if size % 2 else bytes(300))[:size], level))) < 16


def test_flushes_between_writes():
    draw, packer, parts = random.Random(0), zlib.compressobj(wbits=-15), []
    for start in range(0, len(MIXED), 3000):
        mode = draw.choice(
            [
                zlib.Z_NO_FLUSH,
                zlib.Z_PARTIAL_FLUSH,
                zlib.Z_SYNC_FLUSH,
                zlib.Z_FULL_FLUSH,
                zlib.Z_BLOCK,
            ]
        )
        parts += packer.compress(MIXED[start : start + 3000]), packer.flush(mode)
    stream = b"".join(parts) + packer.flush()
    assert len(record_of(stream)) < len(stream) // 4


def test_padding_bits_are_kept():
    record_of(bits((0, 3), (21, 5), (1, 16), (0xFFFE, 16), (65, 8), (3, 3), (0, 7), (45, 6)))


def test_the_second_spelling_of_the_longest_match_is_declined():
    # In the fixed code: a zero byte, then symbol 284 with 31 added, at distance 1.
    stream = bits((3, 3), (0b00001100, 8), (0b00100011, 8), (31, 5), (0, 5), (0, 7))
    content = np.frombuffer(zlib.decompress(stream, -15), np.uint8)
    assert len(content) == 259
    assert reconstruction.describe(np.frombuffer(stream, np.uint8), content) is None


def test_a_flood_of_empty_blocks_is_declined():
    stream = np.frombuffer(b"\0\0\0\xff\xff" * 100_000 + b"\3\0", np.uint8)
    assert reconstruction.describe(stream, np.empty(0, np.uint8)) is None


def test_inflating_finds_the_end_and_stops_at_the_limit():
    stream = deflate(TEXT)
    padded = np.frombuffer(stream + b"more", np.uint8)
    assert reconstruction.inflate(padded, len(TEXT))[1] == len(stream)
    assert reconstruction.inflate(padded, len(TEXT) - 1) is None
    assert reconstruction.inflate(padded[: len(stream) - 1], len(TEXT)) is None


def test_mutated_streams_that_still_inflate_are_rebuilt():
    draw, rebuilt = random.Random(1), 0
    originals = [
        deflate(MIXED[39_000:45_000], strategy=each, memory=3) for each in (0, zlib.Z_FIXED)
    ]
    for _ in range(400):
        stream = draw.choice(originals)
        stream = np.frombuffer(
            flipped(stream, draw.randrange(len(stream)), draw.randrange(8)), np.uint8
        )
        reconstruction.whole_blocks(stream, 1000)
        if inflated := reconstruction.inflate(stream, 1 << 20):
            rebuilt += reconstruction.describe(stream[: inflated[1]], inflated[0]) is not None
    assert rebuilt > 100


def test_any_settings_and_any_code_give_a_stream_or_an_error():
    draw, content = random.Random(2), np.frombuffer(MIXED[39_000:44_000], np.uint8)
    for seed in range(600):
        wild = {
            name: draw.choice([low, high, draw.randint(low, high)])
            for name, (low, high) in bounds(Settings).items()
            if draw.random() < 0.3
        }
        settings = dataclasses.replace(draw.choice(PRESETS), **wild)
        assert Settings.read(Fields(settings.stored)) == settings
        record = settings.stored + bytes(draw.randrange(3)) + noise(draw.randrange(400), seed)
        with contextlib.suppress(KraftError):
            assert len(reconstruction.rebuild(content, memoryview(record), 8000)) <= 8000
