"""What another compressor has left gets short matches and fixed tables."""

import io
import lzma

import numpy as np
import pytest
from archives import as_array, noise
from PIL import Image

import kraft
from kraft.encoder.levels import LEVELS
from kraft.encoder.pieces import encode_pieces
from kraft.errors import CorruptError
from kraft.models.lz_ans import codec, matches
from kraft.models.piece import Codec, no_progress


def payload_of(data):
    return codec.encode(as_array(data), matches.find(as_array(data), no_progress))


def restored(payload, size):
    return codec.decode(memoryview(payload), size, no_progress).tobytes()


def chained(size):
    """Even counts, but the lowest bit of each byte is the highest of the next: 7 bits a byte."""
    data = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    data[1:] = data[1:] & 127 | data[:-1] << 7
    return data.tobytes()


def with_headers(size, every):
    """Noise in packets that all start alike."""
    return b"".join(b"\0\0\1packet" + noise(every, seed) for seed in range(size // every))


def jpeg():
    walk = np.random.default_rng(0).normal(0, 4, (600, 800, 3)).cumsum(axis=1)
    Image.fromarray(np.clip(walk + 128, 0, 255).astype(np.uint8)).save(
        file := io.BytesIO(), "JPEG", quality=95
    )
    return file.getvalue()


@pytest.mark.parametrize("size", [0, 1, 7, 8, 12, 4095, 4096, 4097, 30_011])
@pytest.mark.parametrize("kind", [chained, bytes, noise, lambda size: (b"abc" * size)[:size]])
def test_any_bytes_are_restored(kind, size):
    assert restored(payload_of(kind(size)), size) == kind(size)


def test_each_byte_is_coded_given_the_one_before():
    data = chained(400_000)
    payload = payload_of(data)
    assert restored(payload, len(data)) == data
    assert 7 / 8 < len(payload) / len(data) < 7 / 8 + 0.04


def test_a_repeat_of_a_few_bytes_is_a_copy():
    data = with_headers(300_000, 300)
    payload = payload_of(data)
    assert restored(payload, len(data)) == data
    assert len(payload) < 300_000 + 1000 * 2


@pytest.mark.parametrize("make", [jpeg, lambda: with_headers(300_000, 300)])
def test_compressed_formats_take_this_family_and_beat_xz(make):
    data = make()
    assert [each.codec for each in encode_pieces(as_array(data), LEVELS[6], no_progress)] == [
        Codec.LZ_ANS
    ]
    done = []
    encode_pieces(as_array(data), LEVELS[9], done.append)
    assert sum(done) == len(data)
    blob = kraft.compress(data)
    assert kraft.decompress(blob) == data
    assert len(blob) < len(lzma.compress(data))
    assert kraft.explain(data).compressed_size == len(blob)


def test_many_short_repeats_are_worth_mixing():
    draw = np.random.default_rng(0)
    words = draw.permutation(768).astype(np.uint8).reshape(256, 3)
    data = words[draw.integers(0, 256, 40_000)].tobytes()
    assert [each.codec for each in encode_pieces(as_array(data), LEVELS[6], no_progress)] == [
        Codec.MIXING
    ]


@pytest.mark.parametrize(
    "row", [(4, 4, 5), (4, 4, 0), (4, 0, 1), (4, 13, 1), (17, 1, 1), (4, 4, 1 << 31)]
)
def test_a_copy_outside_its_piece_is_refused(row):
    table = b"".join(matches.pack(np.array(row)[:, None]))
    with pytest.raises(CorruptError, match="short match"):
        restored(table + bytes(13), 16)
