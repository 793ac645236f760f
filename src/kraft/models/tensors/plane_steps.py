"""Words to planes of bytes and back. A float is turned left by a bit, which puts its sign last."""

import numpy as np
from numpy.typing import NDArray

from kraft.jit import inline, kernel, u8, u32, u64
from kraft.jit.lanes import WIDTH, Vector, convert, reinterpret, splat
from kraft.jit.moves import lane
from kraft.jit.words import load_words, store_words
from kraft.models.piece import Bytes
from kraft.models.tensors.word_steps import put_words, read_ahead, words_at

_RUN, _LINE = 16, 64


@inline
def _put_plane(planes: Bytes, index: int, words: Vector) -> None:
    store_words(planes, index, convert(words, u8))


@inline
def _plane_at(plane: Bytes, first: int) -> Vector:
    return convert(load_words(plane, first, u8), u32)


@kernel
def split(planes: Bytes, data: Bytes, depth: int, width: int, packing: int, turn: int) -> None:
    """Fill 1, 2 or 4 planes, the lowest first, each after a spare byte.

    Requires sixteen elements or more.
    """
    count = len(data) // width
    for position in range(0, count, WIDTH):
        first = min(position, count - WIDTH)
        read_ahead(data, first * width)
        words = words_at(data, first, width, packing)
        words = words << turn | words >> 8 * depth - 1 & turn
        _put_plane(planes, 1 + first, words)
        if depth > 1:
            _put_plane(planes, 2 + count + first, words >> 8)
        if depth > 2:
            _put_plane(planes, 3 + 2 * count + first, words >> 16)
            _put_plane(planes, 4 + 3 * count + first, words >> 24)


@kernel
def join(
    data: Bytes, planes: tuple[Bytes, ...], depth: int, width: int, packing: int, turn: int
) -> None:
    """The inverse of `split`, from the first `depth` of four planes."""
    count = len(data) // width
    for position in range(0, count, WIDTH):
        first = min(position, count - WIDTH)
        words = _plane_at(planes[0], first)
        if depth > 1:
            words |= _plane_at(planes[1], first) << 8
        if depth > 2:
            words |= _plane_at(planes[2], first) << 16 | _plane_at(planes[3], first) << 24
        put_words(data, first, width, packing, words >> turn | (words & turn) << 8 * depth - 1)


@kernel
def sample(counts: NDArray[np.int64], plane: Bytes, size: int) -> float:
    """Count about `size` bytes, in short runs spread over the plane. Return how often pairs match.

    Requires sixteen bytes or more. The odd stride visits every column of a matrix.
    """
    for symbol in range(len(counts)):
        counts[symbol] = 0
    for first in range(0, len(plane) - _RUN + 1, max(len(plane) * _RUN // size | 1, _RUN)):
        for offset in range(_RUN):
            counts[plane[u64(first + offset)]] += 1
    pairs = mass = 0
    for count in counts:
        pairs, mass = pairs + count * (count - 1), mass + count
    return pairs / (mass * mass)


@kernel
def find_range(plane: Bytes) -> tuple[int, int, int]:
    """The lowest byte, the lowest that is not zero (or 256), and the highest."""
    highest = reinterpret(splat(u32(0)), u8)
    lowest = below_lowest = highest - 1
    whole = len(plane) - len(plane) % _LINE
    for first in range(0, whole, _LINE):
        symbols = reinterpret(load_words(plane, first, u32), u8)
        lowest, below_lowest = min(lowest, symbols), min(below_lowest, symbols - 1)
        highest = max(highest, symbols)
    low, low_positive, high = 255, 256, 0
    for index in range(_LINE):
        low, high = min(low, lane(lowest, index)), max(high, lane(highest, index))
        low_positive = min(low_positive, lane(below_lowest, index) + 1)
    for symbol in plane[whole:]:
        low, high = min(low, symbol), max(high, symbol)
        low_positive = min(low_positive, symbol if symbol else 256)
    return low, low_positive, high
