"""An adaptive binary coder for flags and numbers, in which the record is written.

A yes keeps the low end of the coder's interval. So a run of right predictions at the end of a
record is a run of zero bytes, which are left out: a stream that holds no surprise has no code.
"""

import numpy as np

from kraft.coders.range_steps import Buffer, code_bit, renormalise
from kraft.jit import Record, i64, inline, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import select

CELLS = 4096
NUMBER_CELLS = 64
"""A number takes a cell for each width, and another for the bit below the top one."""

_HALF, _MAX_COUNT = 1 << 23, 1024

BINARY_CODER = np.dtype(
    [
        ("coder", "u8", 3),
        ("decoding", "i8"),
        # The probability of a yes in 24 bits, less one half.
        ("leanings", "i4", CELLS),
        ("counts", "i4", CELLS),
    ],
    align=True,
)


@inline
def flag(binary: Record, buffer: Buffer, cell: int, yes: bool) -> bool:
    """Write `yes` or read an answer, learn from it, and return it."""
    leaning, count = binary.leanings[u64(cell)], binary.counts[u64(cell)]
    decoding = binary.decoding != 0
    probability = min(max(leaning + _HALF >> 8, 1), 65535)
    yes = code_bit(binary.coder, buffer, probability, i64(yes), decoding) != 0
    renormalise(binary.coder, buffer, decoding)
    gap = select(yes, _HALF - leaning, _HALF + leaning)
    step = i64(u64(2 * gap) // u64(2 * count + 3))
    binary.leanings[u64(cell)] = leaning + select(yes, step, -step)
    binary.counts[u64(cell)] = min(count + 1, _MAX_COUNT)
    return yes


@inline
def number(binary: Record, buffer: Buffer, cells: int, value: int) -> int:
    """Write or read a number below 2**32 - 1, as the width of its successor and then its bits."""
    value += 1
    true_width = bit_length(value) - 1
    width, known, left = 0, 1, -1
    while left:
        if left < 0:
            cell, yes = cells + width, width == true_width
        else:
            cell = cells + 32 + width if left == width else CELLS - 1
            yes = not value >> left - 1 & 1
        yes = flag(binary, buffer, cell, yes)
        if left > 0:
            known, left = 2 * known + (not yes), left - 1
        elif yes or width == 31:
            left = width
        else:
            width += 1
    return known - 1
