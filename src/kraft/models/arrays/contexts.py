"""Code tokens by tables that their neighbours choose.

The tokens are cut into 16 or more stretches that advance side by side, one in each lane, so that a
token's neighbours are known before it is decoded. Their weighted sum gives a level from 0 to 255,
and each run of levels shares one table.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kraft.coders.interleaved_steps import Words, look_up, pop
from kraft.jit import f32, f64, i16, i32, inline, kernel, u16, u32, u64
from kraft.jit.lanes import WIDTH, Vector, convert, load, reinterpret, select, splat, store
from kraft.jit.permutes import hold, permute
from kraft.models.arrays.bits import Values
from kraft.models.arrays.tokens import SKIP, TABLE_BITS, Tokens, magnitude
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints

Floats = NDArray[np.float32]
Counts = NDArray[np.int32]
Symbols = NDArray[np.uint16]

LEVELS = 256
MAX_NEIGHBOURS = 16
_MAX_WEIGHT = 255
_FLOAT_MANTISSA = 23


class Reckoner(NamedTuple):
    """A `Context` as kernels take it: in parts, since Numba is slow to recognise a tuple."""

    lowest: int  # a symbol is worth the magnitude of this token more, and `least`
    detail: int
    least: float
    history: Floats  # a ring of rows with a worth for each lane
    trends: Floats  # each lane's moving mean
    distances: Values
    weights: Floats
    trend_weight: float
    trend_rate: float
    floor: float
    shift: int


@dataclass(frozen=True)
class Context:
    """How the tokens at some distances back, and a moving mean of all before, give a level.

    If `exact`, a token counts as its place in the alphabet, and the sum is the level. Otherwise it
    counts as the size of its residual, and the level rises by two when the sum doubles.
    """

    exact: bool = False
    neighbours: tuple[tuple[int, int], ...] = ()
    trend_weight: int = 0
    trend_rate: int = 0

    def to_bytes(self) -> bytes:
        numbers = [number for neighbour in self.neighbours for number in neighbour]
        head = self.exact, self.trend_weight, self.trend_rate, len(self.neighbours)
        return varints(*head, *numbers)

    @classmethod
    def read(cls, fields: Fields, length: int) -> Self:
        exact = fields.choice("kind of context", range(2))
        trend = (
            fields.number("weight of a mean", 0, 0 if exact else _MAX_WEIGHT),
            fields.number("rate of a mean", 0, 0 if exact else 15),
        )
        neighbours = tuple(
            (
                fields.number("distance", 1, length),
                fields.number("weight", 1, _MAX_WEIGHT),
            )
            for _ in range(fields.number("number of neighbours", 0, MAX_NEIGHBOURS))
        )
        return cls(bool(exact), neighbours, *trend)

    def within(self, reach: int) -> "Context":
        near = tuple(each for each in self.neighbours if 0 < each[0] <= reach)
        return Context(self.exact, near, self.trend_weight, self.trend_rate)

    def reckoner(self, lowest: int, detail: int, lanes: int) -> Reckoner:
        if self.exact:
            # From 256 to 511, a float's top eight mantissa bits are the number less 256.
            worth, floor, shift = (0, 16, 0.0), 256.0, _FLOAT_MANTISSA - 8
        else:
            # The sixteenth keeps the moving mean away from subnormal numbers.
            worth, floor, shift = (lowest, detail, 1 / 16), 1.0, _FLOAT_MANTISSA - 1
        distances, weights = np.array(self.neighbours, np.int64).reshape(-1, 2).T
        rows = 1 << int(distances.max(initial=1)).bit_length()
        return Reckoner(
            *worth,
            np.zeros(rows * lanes, np.float32),
            np.zeros(lanes, np.float32),
            distances.copy(),
            weights.astype(np.float32),
            float(self.trend_weight),
            2.0**-self.trend_rate,
            floor,
            shift,
        )


def lane_length(count: int, lanes: int) -> int:
    return -(-count // lanes)


@kernel
def to_lanes(dealt: Tokens, tokens: Tokens, lanes: int) -> None:
    length = len(tokens) // lanes
    for first in range(0, lanes, WIDTH):
        for step in range(length):
            for lane in range(WIDTH):
                token = tokens[u64((first + lane) * length + step)]
                dealt[u64(step * lanes + first + lane)] = token


@kernel
def from_lanes(tokens: Tokens, dealt: Tokens, lanes: int) -> None:
    length = len(tokens) // lanes
    for first in range(0, lanes, WIDTH):
        for step in range(length):
            for lane in range(WIDTH):
                token = dealt[u64(step * lanes + first + lane)]
                tokens[u64((first + lane) * length + step)] = token


@inline
def _level(reckoner: Reckoner, first: int) -> Vector:
    """Neighbours before the start of a lane are replaced by the token just before this one."""
    lanes, total = len(reckoner.trends), splat(f32(reckoner.floor))
    for index in range(len(reckoner.distances)):
        back = reckoner.distances[index] * lanes
        row = first - select(back > first, lanes, back) & len(reckoner.history) - 1
        total += load(reckoner.history, row) * reckoner.weights[index]
    total += load(reckoner.trends, first & lanes - 1) * reckoner.trend_weight
    lowest = reinterpret(splat(f32(reckoner.floor)), u32)
    return min(reinterpret(total, u32) - lowest >> reckoner.shift, LEVELS - 1)


@inline
def _remember(reckoner: Reckoner, first: int, symbol: Vector, skip: Vector) -> None:
    """Note sixteen symbols. A missing value counts as the moving mean."""
    lane = first & len(reckoner.trends) - 1
    trend = load(reckoner.trends, lane)
    size = magnitude(convert(symbol, i32) + reckoner.lowest, reckoner.detail)
    worth = select(skip, trend, size + reckoner.least)
    store(reckoner.history, first & len(reckoner.history) - 1, worth)
    store(reckoner.trends, lane, trend + (worth - trend) * reckoner.trend_rate)


@kernel
def find_levels(symbols: Symbols, levels: Symbols, dealt: Tokens, lowest: int, *parts: Any) -> None:
    """Each token's place in the alphabet, and its level. Missing: symbol 0, level 256."""
    reckoner = Reckoner(*parts)
    for first in range(0, len(dealt), WIDTH):
        token = convert(load(dealt, first), i32)
        skip = token == SKIP
        symbol = convert(select(skip, 0, token - lowest), u32)
        store(symbols, first, convert(symbol, u16))
        store(levels, first, convert(select(skip, LEVELS, _level(reckoner, first)), u16))
        _remember(reckoner, first, symbol, skip)


@kernel
def decode_lanes(
    dealt: Tokens,
    lowest: int,
    tables: Bytes,
    scratch: Words,
    buffer: Bytes,
    cursor: int,
    states: Words,
    slots: Words,
    entries: Words,
    precision: int,
    *parts: Any,
) -> int:
    """Replace what is not missing in `dealt` by tokens, and return the cursor."""
    reckoner = Reckoner(*parts)
    held = hold(tables, 0, LEVELS)
    for row in range(0, len(dealt), len(states)):
        # Short loops let the processor overlap the waits of different lanes.
        for lane in range(0, len(states), WIDTH):
            store(scratch, lane, convert(permute(held, _level(reckoner, row + lane)), u32))
        for lane in range(0, len(states), WIDTH):
            skip, state = load(dealt, row + lane) == SKIP, load(states, lane)
            symbol, offset, size = look_up(state, load(scratch, lane), slots, entries, precision)
            offset = select(skip, state & (1 << precision) - 1, offset)
            size = select(skip, 1 << precision, size)
            state, cursor = pop(state, offset, size, precision, buffer, cursor)
            store(states, lane, state)
            store(scratch, lane, symbol)
        for lane in range(0, len(states), WIDTH):
            skip, symbol = load(dealt, row + lane) == SKIP, load(scratch, lane)
            store(dealt, row + lane, select(skip, SKIP, convert(symbol + lowest, i16)))
            _remember(reckoner, row + lane, symbol, skip)
    return cursor


@kernel
def count_levels(counts: Counts, symbols: Symbols, levels: Symbols) -> None:
    for index in range(len(symbols)):
        counts[levels[index], symbols[index]] += 1


@inline
def _table_cost(row: Counts) -> float:
    mass, bits = 0, 0.0
    for count in row:
        if count:
            mass += count
            bits += TABLE_BITS - count * math.log2(f64(count))
    return bits + mass * math.log2(f64(mass)) + 3 * TABLE_BITS if mass else 0.0


@kernel
def group_levels(opens: NDArray[np.bool_], counts: Counts, costs: NDArray[np.float64]) -> float:
    """Mark the levels that start a table, and return the bits of all tables and symbols.

    Aligned runs of 2, 4, 8... levels share a table where that costs less than their halves do.
    `counts` is used up.
    """
    for level in range(LEVELS):
        costs[level] = _table_cost(counts[level])
        opens[level] = costs[level] > 0
    half = 1
    while half < LEVELS:
        for left in range(0, LEVELS, 2 * half):
            right, both = left + half, costs[left] > 0 and costs[left + half] > 0
            if costs[right]:
                for symbol in range(counts.shape[1]):
                    counts[left, symbol] += counts[right, symbol]
            costs[left] += costs[right]
            shared = _table_cost(counts[left]) if both else math.inf
            if shared <= costs[left]:
                costs[left] = shared
                for level in range(left, right + half):
                    opens[level] = level == left
        half *= 2
    return f64(costs[0])


@kernel
def add_levels(grouped: Counts, counts: Counts, tables: Words) -> None:
    for level in range(LEVELS):
        for symbol in range(counts.shape[1]):
            grouped[tables[level], symbol] += counts[level, symbol]


@kernel
def look_up_tables(levels: Symbols, tables: Words) -> None:
    for index in range(len(levels)):
        levels[index] = tables[levels[index]]
