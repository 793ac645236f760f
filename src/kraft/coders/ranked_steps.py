"""A table of few symbols, in a form that fits in SIMD registers. It changes no byte of a payload.

A symbol's rank is its place among those that have slots. A bitmap marks the slots at which a
symbol starts, so the marks up to a slot count out the rank of its owner.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.jit import i64, inline, kernel
from kraft.jit.lanes import Vector, select
from kraft.jit.permutes import count_ones, hold, permute

Ranked = tuple[NDArray[np.uint8], NDArray[np.uint32]]
"""Each symbol's rank, then the rank before each cell of 32 slots. Each rank's entry for the
encoder, then for the decoder, then each cell's marks."""

Held = tuple[Vector, Vector, Vector, Vector, Vector, bool]
"""The ranks before the cells, the marks and the entries. Then the first halves of the last two, and
whether those suffice, which takes a quarter off the time."""

RANKS, ALPHABET, CELLS = 64, 256, 128
PRECISION = 12
_NO_RANK = RANKS - 1
_HALF_RANKS, _HALF_CELLS = RANKS // 2, CELLS // 2
_DECODER_ENTRIES, _MARKS = RANKS, 2 * RANKS


@kernel
def _fill(ranked: Ranked, entries: NDArray[np.uint32]) -> bool:
    """Requires zeros in `ranked`. Returns whether the symbols are few enough."""
    small, wide = ranked
    # The rank before the first cell is -1, which is the same modulo RANKS.
    for index in range(len(small)):
        small[index] = _NO_RANK
    rank = 0
    for symbol in range(min(len(entries), ALPHABET)):
        size, start = i64(entries[symbol] >> 16), i64(entries[symbol] & 0xFFFF)
        if size and rank == _NO_RANK:
            return False
        if size:
            small[symbol], wide[rank] = rank, entries[symbol]
            wide[_DECODER_ENTRIES + rank] = size - 1 << 20 | start << 8 | symbol
            wide[_MARKS + (start >> 5)] |= 1 << (start & 31)
            for cell in range((start >> 5) + 1, (start + size - 1 >> 5) + 2):
                if cell < CELLS:
                    small[ALPHABET + cell] = rank
            rank += 1
    return True


def ranked_form(entries: NDArray[np.uint32], precision: int) -> Ranked | None:
    """The form of an `InterleavedAns`'s entries, if they are one small table."""
    tables, columns = entries.shape
    if tables > 1 or columns > ALPHABET + 1 or precision > PRECISION:
        return None
    ranked = np.zeros(ALPHABET + CELLS, np.uint8), np.zeros(_MARKS + CELLS, np.uint32)
    return ranked if _fill(ranked, entries[0]) else None


@inline
def hold_for_encoding(ranked: Ranked) -> tuple[Vector, Vector]:
    return hold(ranked[0], 0, ALPHABET), hold(ranked[1], 0, RANKS)


@inline
def ranked_entry(held: tuple[Vector, Vector], symbol: Vector) -> Vector:
    """`size << 16 | start` for sixteen symbols, or 0 for one without slots."""
    ranks, entries = held
    return select(symbol < ALPHABET, permute(entries, permute(ranks, symbol)), 0)


@inline
def hold_for_decoding(ranked: Ranked, precision: int) -> Held:
    small, wide = ranked
    return (
        hold(small, ALPHABET, CELLS),
        hold(wide, _MARKS, CELLS),
        hold(wide, _DECODER_ENTRIES, RANKS),
        hold(wide, _MARKS, _HALF_CELLS),
        hold(wide, _DECODER_ENTRIES, _HALF_RANKS),
        precision < PRECISION and wide[_HALF_RANKS] == 0,
    )


@inline
def _entry_at(slot: Vector, ranks_before: Vector, marks: Vector, entries: Vector) -> Vector:
    cell = slot >> 5
    rank = permute(ranks_before, cell) + count_ones(permute(marks, cell) << (slot & 31 ^ 31))
    return permute(entries, rank)


@inline
def ranked_look_up(held: Held, state: Vector, precision: int) -> tuple[Vector, Vector, Vector]:
    """As `interleaved_steps.look_up`."""
    ranks_before, marks, entries, half_marks, half_entries, halves_suffice = held
    slot = state & (1 << precision) - 1
    if halves_suffice:
        entry = _entry_at(slot, ranks_before, half_marks, half_entries)
    else:
        entry = _entry_at(slot, ranks_before, marks, entries)
    return entry & 255, slot - (entry >> 8 & 4095), (entry >> 20) + 1
