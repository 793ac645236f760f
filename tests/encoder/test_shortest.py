"""Tensors, arrays and images that LZ77 suits are no larger than under xz or zstd."""

import io
import lzma

import numpy as np
import pytest
import samples
from archives import families, noise
from pictures import photo, png
from weights import matrix, safetensors, saved

import kraft
from kraft.encoder.repeats import _Source, find_short_matches
from kraft.models.piece import Codec
from kraft.models.zstd import zstd

DRAW = np.random.default_rng(0)


def drawn_from(rows, count):
    return rows[DRAW.integers(0, len(rows), count)]


def tensor(array):
    name = f"{array.dtype.kind.upper()}{8 * array.itemsize}"
    return safetensors({"t": (name, list(array.shape), array.tobytes())})


def ppm(pixels):
    return b"P6 %d %d 255\n" % pixels.shape[1::-1] + pixels.tobytes()


def edited_noise():
    copies = np.tile(np.frombuffer(noise(40_000), "u1"), 3)
    copies[DRAW.integers(0, len(copies), 1000)] = 0
    return copies.tobytes()


LEVELS = (DRAW.normal(size=(48, 512)) * 2.5).round().clip(-8, 7)
WORDS = np.unique(samples.sentences(150_000).split(), return_inverse=True)[1]
TILES = drawn_from(DRAW.integers(0, 4, (9, 16, 16), "u1") * 60, (12, 12))
ARRAYS = {
    "a mask": np.tril(np.ones((500, 500), "f4")),
    "positions": np.arange(20_000)[None],
    "few values in each row": (LEVELS * DRAW.random((48, 1))).astype("f4"),
    "long rows that recur": drawn_from(matrix(100, 200), 200),
    "short rows that recur": drawn_from(matrix(2000, 3), 10_000),
    "rows of small integers that recur": drawn_from(DRAW.integers(0, 99, (300, 12)), 2000),
    "a long period": np.tile(DRAW.integers(-999, 999, 20_001, "i2"), 3),
    "token ids": (WORDS * 7919 % 50_021).astype("u2"),
    "a tile map": TILES.swapaxes(1, 2).reshape(192, 192),
}
TEXTURE = np.tile(photo(48, 56).astype("u1"), (3, 2, 1))
FILES = {
    **{f"{name}, as a tensor": tensor(array) for name, array in ARRAYS.items()},
    **{f"{name}, as an array": saved(np.save, array) for name, array in ARRAYS.items()},
    "a tiled texture": ppm(TEXTURE),
    "a tiled texture in a PNG file": png(TEXTURE),
    "noise, copied with edits": edited_noise(),
}


def compressed(data, level):
    blob = kraft.compress(data, level)
    assert kraft.decompress(blob) == data
    return blob


@pytest.mark.parametrize("name", FILES)
def test_the_default_is_as_short_as_xz(name):
    assert len(compressed(FILES[name], 6)) <= 1.02 * len(lzma.compress(FILES[name]))


@pytest.mark.parametrize("name", [each for each in FILES if "PNG" not in each])
def test_level_1_is_as_short_as_zstd_without_slow_models(name):
    blob = compressed(FILES[name], 1)
    assert len(blob) <= 1.04 * len(zstd.compress(FILES[name], 9)) + 32
    assert not families(blob) & {Codec.MIXING, Codec.PIXELS}


@pytest.mark.parametrize("name", ARRAYS)
def test_an_array_is_as_short_as_its_file(name):
    assert kraft.compress_array(ARRAYS[name]) == kraft.compress(FILES[f"{name}, as an array"])


@pytest.mark.parametrize("level", [1, 2, 6])
def test_an_image_costs_about_one_of_its_tiles(level):
    tile = photo(128, 200).astype("u1")
    blob = kraft.compress_image(pixels := np.tile(tile, (2, 2, 1)), level)
    assert np.array_equal(kraft.decompress_array(blob), pixels)
    assert len(blob) < (tile.size if level < 3 else 1.1 * len(kraft.compress_image(tile)))
    assert (Codec.PIXELS in families(blob)) == (level > 2)


def test_a_period_longer_than_a_block_is_stored_once():
    period = matrix(1, 1_100_001)[0]
    blob = compressed(tensor(np.tile(period, 2)), 1)
    assert len(blob) < 1.001 * len(kraft.compress(tensor(period), 1))
    assert np.array_equal(kraft.read_tensor(io.BytesIO(blob), "t")[-len(period) :], period)


def test_ordinary_weights_stay_with_the_fast_model():
    assert families(compressed(tensor(matrix(512, 512)), 6)) <= {Codec.TENSOR_PLANES, Codec.STORED}


@pytest.mark.parametrize("seed", range(20))
def test_matches_are_true_whole_and_within_one_source(seed):
    draw = np.random.default_rng(seed)
    unit, frame = int(draw.choice([1, 2, 3, 4, 8, 18])), np.resize(draw.integers(0, 9, 504), 6000)
    frame[draw.integers(0, len(frame), 60)] = 9
    frame = frame.astype("u1")
    sources = [_Source(frame[at : at + 700], at, 0) for at in (100, 800, 2000)]
    span = 50, 50 + 2000 // unit * unit, unit, 4
    matches = find_short_matches(frame[3000:], 3000, [span], sources)
    assert len(matches) and (matches[1:, 0] >= matches[:-1, 1]).all()
    for start, stop, distance in (matches + np.array([3000, 3000, 0])).tolist():
        assert (frame[start:stop] == frame[start - distance : stop - distance]).all()
        assert not (start - 3050) % unit and not (stop - start) % unit
        blocks = (100, 800), (800, 1500), (2000, 2700), (3000, 6000)
        assert any(first <= start - distance < stop - distance <= last for first, last in blocks)
