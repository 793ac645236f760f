"""Find the earlier tokens before which the transformer was in nearly the same state.

This is a neural cache (Grave et al., 2017). Where hash chains need the same words, it finds the
same sense, and it reaches far beyond the transformer's window.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.jit import Array, f32, i32, inline, kernel
from kraft.jit.arenas import Layout, allocate, bytes_needed
from kraft.jit.lanes import convert, load, splat, store
from kraft.jit.moves import count_true, lane, total
from kraft.jit.products import panel_products, rounded
from kraft.models.llm.header import Tuning
from kraft.models.transformer.numba_backend.arithmetic import make_whole, root_mean_square
from kraft.models.transformer.numba_backend.layout import padded, whole_vectors
from kraft.models.transformer.shape import BYTE_LEVELS, SMALLEST_PEAK

MOST_NEIGHBOURS = 64
NEIGHBOUR = np.dtype([("turn", "i4"), ("similarity", "f4")])
"""An earlier token by its number in the order of coding. A similarity of 0 stands for none."""

_MOST_KIBITOKENS = 128


class _Store(NamedTuple):
    keys: Array
    """The latest tokens take turns in the columns of its panels."""
    scales: Array
    turns: Array
    means: Array
    spreads: Array
    row: Array
    query: Array


@inline
def _make_query(kept: _Store, state: Array, width: int, turn: int) -> float:
    """Standardise each channel by its past. Return what scales `query` to a length of one."""
    unit, count = root_mean_square(state, 0, width, f32(SMALLEST_PEAK)) / f32(256), f32(turn + 1)
    for index in range(0, width, 16):
        whole, mean = rounded(load(state, index) / unit), load(kept.means, index)
        mean += (whole - mean) / count
        offset, spread = whole - mean, load(kept.spreads, index)
        spread += (max(offset, 0.0 - offset) - spread) / count
        store(kept.means, index, mean)
        store(kept.spreads, index, spread)
        store(kept.row, index, offset / (spread + 2.0))
    make_whole(kept.row, 0, width, BYTE_LEVELS, 1, kept.query, 0)
    squares = splat(i32(0))
    for index in range(0, width, 16):
        whole = convert(load(kept.query, index), i32)
        squares += whole * whole
    return f32(1) / f32(math.sqrt(f32(max(total(squares), 1))))


@inline
def _offer(found: Array, turn: int, similarity: float) -> None:
    """Keep `found` in order, the most similar first."""
    rank = len(found)
    while rank and found[rank - 1].similarity < similarity:
        rank -= 1
        if rank + 1 < len(found):
            found[rank + 1] = found[rank]
        found[rank].turn, found[rank].similarity = turn, similarity


@kernel
def _find(kept: _Store, states: Array, width: int, first: int, results: Array) -> None:
    size, slots = len(kept.query), len(kept.turns)
    for row in range(len(states)):
        turn, found = first + row, results[row]
        scale = _make_query(kept, states[row], width, turn)
        for tile in range(0, min(turn, slots), 16):
            products = panel_products(kept.keys, tile * size, size, kept.query, 0, 0, 1)[0]
            cosines = convert(products, f32) * load(kept.scales, tile) * scale
            if count_true(cosines > found[-1].similarity):
                for index in range(16):
                    _offer(found, kept.turns[tile + index], lane(cosines, index))
        slot = turn % slots
        kept.turns[slot], kept.scales[slot] = turn, scale
        column = (slot & -16) * size + (slot & 15) * 2
        for channel in range(size):
            kept.keys[column + (channel & -2) * 16 + (channel & 1)] = kept.query[channel]


def _layout(tuning: Tuning, width: int, tokens: int) -> Layout:
    slots = min(min(tuning.neighbour_reach, _MOST_KIBITOKENS) << 10, whole_vectors(tokens))
    size = whole_vectors(width)
    return (slots * size, "i1"), (slots, "f4"), (slots, "i4"), *[(size, "f4")] * 3, (size, "i2")


def memory_needed(tuning: Tuning, width: int, tokens: int) -> int:
    return bytes_needed(_layout(tuning, width, tokens))


class Neighbours:
    """For a text of so many tokens."""

    def __init__(self, tuning: Tuning, width: int, tokens: int) -> None:
        self._count = min(tuning.neighbours, MOST_NEIGHBOURS) if tuning.neighbour_reach else 0
        self._store, self._seen = _Store(*allocate(_layout(tuning, width, tokens))[1]), 0

    def find(self, states: NDArray[np.float32]) -> NDArray[np.void]:
        """The neighbours of each of the next tokens, given the state before it."""
        found = np.zeros((len(states), self._count), NEIGHBOUR)
        if self._count:
            rows = np.ascontiguousarray(padded(states))
            _find(self._store, rows, states.shape[1], self._seen, found)
        self._seen += len(states)
        return found
