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

from kraft.coders.interleaved_steps import Words, look_up, pop, push
from kraft.jit import f32, f64, i16, i32, inline, kernel, u8, u32
from kraft.jit.lanes import (
    WIDTH,
    Vector,
    convert,
    load,
    reinterpret,
    select,
    splat,
    store,
    with_lane,
)
from kraft.jit.moves import gather, lane
from kraft.jit.permutes import hold, permute
from kraft.models.arrays.bits import Mask, Values
from kraft.models.arrays.entropy import TABLE_BITS, bits_and_variety
from kraft.models.arrays.tokens import SKIP, Tokens, magnitude
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints

Floats = NDArray[np.float32]
Counts = NDArray[np.int32]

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
    neighbours: Values  # a distance and a weight in each row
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
        rows = 1 << max(self.neighbours, default=(1, 0))[0].bit_length()
        return Reckoner(
            *worth,
            np.zeros(rows * lanes, np.float32),
            np.zeros(lanes, np.float32),
            np.array(self.neighbours, np.int64).reshape(-1, 2),
            float(self.trend_weight),
            2.0**-self.trend_rate,
            floor,
            shift,
        )


@kernel
def mark_skips(tokens: Tokens, missing: Mask) -> None:
    """`SKIP` for each missing value and past the last, and zero for the others."""
    for index in range(len(missing)):
        tokens[index] = select(missing[index], SKIP, 0)
    tokens[len(missing) :] = SKIP


@inline
def _level(reckoner: Reckoner, first: int) -> Vector:
    """Neighbours before the start of a lane are replaced by the token just before this one."""
    lanes, total = len(reckoner.trends), splat(f32(reckoner.floor))
    for index in range(len(reckoner.neighbours)):
        back = reckoner.neighbours[index, 0] * lanes
        row = first - select(back > first, lanes, back) & len(reckoner.history) - 1
        total += load(reckoner.history, row) * f32(reckoner.neighbours[index, 1])
    total += load(reckoner.trends, first & lanes - 1) * reckoner.trend_weight
    lowest = reinterpret(splat(f32(reckoner.floor)), u32)
    return min(reinterpret(total, u32) - lowest >> reckoner.shift, LEVELS - 1)


@inline
def _remember(reckoner: Reckoner, first: int, symbol: Vector, skip: Vector) -> None:
    """Note sixteen symbols. A missing value counts as the moving mean."""
    own = first & len(reckoner.trends) - 1
    trend = load(reckoner.trends, own)
    size = magnitude(convert(symbol, i32) + reckoner.lowest, reckoner.detail)
    worth = select(skip, trend, size + reckoner.least)
    store(reckoner.history, first & len(reckoner.history) - 1, worth)
    store(reckoner.trends, own, trend + (worth - trend) * reckoner.trend_rate)


@inline
def _symbols(token: Vector, lowest: int, alphabet: int) -> Vector:
    """Each token's place in the alphabet. `SKIP` lies below any, and comes just past its end."""
    return min(convert(convert(token, i32) - lowest, u32), alphabet)


@inline
def _tables_of(levels: Vector, tables: Bytes, held: Vector, permutes: bool) -> Vector:
    """`held` is `tables` in registers, which is faster only where `permutes` are."""
    if permutes:
        return permute(held, levels)
    for index in range(WIDTH):
        levels = with_lane(levels, index, tables[lane(levels, index)])
    return levels


@kernel
def find_levels(levels: Bytes, dealt: Tokens, lowest: int, *parts: Any) -> None:
    reckoner = Reckoner(*parts)
    for first in range(0, len(dealt), WIDTH):
        token = convert(load(dealt, first), i32)
        store(levels, first, convert(_level(reckoner, first), u8))
        _remember(reckoner, first, select(token == SKIP, 0, token - lowest), token == SKIP)


@kernel
def count_levels(counts: Counts, flat: Counts, levels: Bytes, dealt: Tokens, lowest: int) -> None:
    """Count by level and symbol, with a last column for skips. `flat` is `counts` in one row."""
    columns = counts.shape[1]
    for first in range(0, len(dealt), WIDTH):
        places = convert(load(levels, first), u32) * columns
        places += _symbols(load(dealt, first), lowest, columns - 1)
        for index in range(WIDTH):
            flat[lane(places, index)] += 1
    counts[:, -1] = 0


@kernel
def encode_lanes(
    buffer: Bytes,
    states: Words,
    dealt: Tokens,
    lowest: int,
    levels: Bytes,
    tables: Bytes,
    permutes: bool,
    entries: Words,
    precision: int,
) -> int:
    """Push all tokens but the skips, and return the bytes written."""
    held, columns, cursor = hold(tables, 0, LEVELS), entries.shape[1], 0
    for first in range(len(dealt) - WIDTH, -1, -WIDTH):
        places = _symbols(load(dealt, first), lowest, columns - 1)
        if len(entries) > 1:
            level = convert(load(levels, first), u32)
            places += _tables_of(level, tables, held, permutes) * columns
        entry, own = gather(entries, places), first & len(states) - 1
        size = select(entry == 0, 1 << precision, entry >> 16)
        state, cursor = push(load(states, own), entry & 0xFFFF, size, precision, buffer, cursor)
        store(states, own, state)
    return cursor


@kernel
def decode_lanes(
    dealt: Tokens,
    lowest: int,
    tables: Bytes,
    permutes: bool,
    scratch: Words,
    buffer: Bytes,
    cursor: int,
    states: Words,
    slots: Words,
    entries: Words,
    precision: int,
    *parts: Any,
) -> int:
    """Replace what is not missing in `dealt` by tokens, and return the cursor.

    `scratch` has a zero for each lane.
    """
    reckoner = Reckoner(*parts)
    held, chooses = hold(tables, 0, LEVELS), len(entries) > 1
    for row in range(0, len(dealt), len(states)):
        # Short loops let the processor overlap the waits of different lanes.
        for own in range(0, len(states) * chooses, WIDTH):
            store(scratch, own, _tables_of(_level(reckoner, row + own), tables, held, permutes))
        for own in range(0, len(states), WIDTH):
            skip, state = load(dealt, row + own) == SKIP, load(states, own)
            table = load(scratch, own)
            symbol, offset, size = look_up(state, table, slots, entries, precision)
            offset = select(skip, state & (1 << precision) - 1, offset)
            size = select(skip, 1 << precision, size)
            state, cursor = pop(state, offset, size, precision, buffer, cursor)
            store(states, own, state)
            store(dealt, row + own, select(skip, SKIP, convert(symbol + lowest, i16)))
            if chooses:
                store(scratch, own, symbol)
        for own in range(0, len(states) * chooses, WIDTH):
            _remember(reckoner, row + own, load(scratch, own), load(dealt, row + own) == SKIP)
    return cursor


@inline
def _table_cost(row: Counts) -> float:
    bits, used = bits_and_variety(row)
    return bits + (used + 3) * TABLE_BITS if used else 0.0


@kernel
def group_levels(tables: Bytes, counts: Counts, costs: NDArray[np.float64]) -> float:
    """Give each level the number of its table, and return the bits of all tables and symbols.

    Aligned runs of 2, 4, 8... levels share a table where that costs less than their halves do.
    `counts` is used up.
    """
    opens = tables  # At first, whether a level starts a table.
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
    started = 0
    for level in range(LEVELS):
        started += opens[level]
        tables[level] = max(started - 1, 0)
    return f64(costs[0])


@kernel
def add_levels(grouped: Values, counts: Counts, tables: Bytes) -> tuple[int, int]:
    """Count by table. Return the sum of all, and the most symbols that occur in one table."""
    mass = most = 0
    for level in range(len(counts)):
        row, used = grouped[tables[level]], 0
        for symbol in range(len(row)):
            row[symbol] += counts[level, symbol]
            mass, used = mass + counts[level, symbol], used + (row[symbol] > 0)
        most = max(most, used)
    return mass, most
