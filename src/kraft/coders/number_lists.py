"""The stored form of a table: a list of small numbers in which neighbours are alike.

Each number has a level, coded as a walk from the level before it. A code length is its own level.
The level of a frequency is its bit length, and the bits below its leading one follow as they are.
"""

import numpy as np
from numpy.typing import NDArray

from kraft.coders import range_steps
from kraft.coders.range_steps import Buffer, Coder
from kraft.errors import CorruptError
from kraft.jit import i64, inline, kernel
from kraft.jit.integers import bit_length
from kraft.support.wire import Fields, varints

Numbers = NDArray[np.int64]

_HALF = 1 << 15
_MAX_LEVEL = 62
_MAX_BYTES_EACH = 80  # a walk over every level, with each step as unlikely as it can be
_CHANGES, _TO_ZERO, _RISES, _STOPS, _CONTEXTS = 0, 2, 3, 4, 7
_MAX_COUNT = 255


@inline
def _code_bit(coder: Coder, buffer: Buffer, probability: int, bit: int, decoding: bool) -> int:
    bit = range_steps.code_bit(coder, buffer, probability, bit, decoding)
    range_steps.renormalise(coder, buffer, decoding)
    return bit


@inline
def _code_flag(coder: Coder, buffer: Buffer, seen: Numbers, flag: bool, decoding: bool) -> int:
    """Code a flag by the Krichevsky-Trofimov estimate from `seen`, its zeros and ones so far."""
    probability = (2 * seen[1] + 1) * _HALF // (seen[0] + seen[1] + 1)
    bit = _code_bit(coder, buffer, probability, i64(flag), decoding)
    seen[bit] += 1
    if seen[0] + seen[1] > _MAX_COUNT:
        seen[0], seen[1] = seen[0] // 2, seen[1] // 2
    return bit


@inline
def _code_level(
    coder: Coder, buffer: Buffer, seen: Numbers, before: int, base: int, level: int, decoding: bool
) -> int:
    """`before` is the previous level, and `base` the last one that was not zero."""
    after_zero = i64(before == 0)
    if not _code_flag(coder, buffer, seen[_CHANGES + after_zero], level != before, decoding):
        return before
    if before and _code_flag(coder, buffer, seen[_TO_ZERO], level == 0, decoding):
        return 0
    rises = _code_flag(coder, buffer, seen[_RISES], level > base, decoding)
    walk, steps = base + 1 if rises else base - 1 + after_zero, 0
    while 1 <= walk < _MAX_LEVEL:
        if _code_flag(coder, buffer, seen[_STOPS + min(steps, 2)], level == walk, decoding):
            break
        walk, steps = walk + 2 * rises - 1, steps + 1
    return min(walk, _MAX_LEVEL)


@kernel
def _code_numbers(
    coder: Coder, buffer: Buffer, seen: Numbers, numbers: Numbers, wide: bool, decoding: bool
) -> int:
    range_steps.start(coder, buffer, decoding)
    before, base = 0, 1
    for index in range(len(numbers)):
        number = numbers[index]
        level = bit_length(number) if wide else number
        known = before = _code_level(coder, buffer, seen, before, base, level, decoding)
        if before:
            base = before
        if before and wide:
            known = 1
            for place in range(before - 2, -1, -1):
                known = 2 * known + _code_bit(coder, buffer, _HALF, number >> place & 1, decoding)
        numbers[index] = known
    return 0 if decoding else range_steps.finish(coder, buffer)


def _run(buffer: Buffer, numbers: Numbers, wide: bool, decoding: bool) -> int:
    seen = np.zeros((_CONTEXTS, 2), np.int64)
    return _code_numbers(np.empty(3, np.uint64), buffer, seen, numbers, wide, decoding)


def pack_numbers(numbers: NDArray[np.integer], *, wide: bool) -> bytes:
    """Store code lengths up to 62 or, if `wide`, frequencies. The count is not stored."""
    buffer = np.empty(_MAX_BYTES_EACH * numbers.size + 8, np.uint8)
    length = _run(buffer, numbers.astype(np.int64).ravel(), wide, False)
    return varints(length) + buffer[:length].tobytes()


def unpack_numbers(fields: Fields, count: int, highest: int, *, wide: bool) -> Numbers:
    """Read `count` numbers, none above `highest`, that `pack_numbers` stored."""
    stored = fields.take(fields.number("length of a table", 0, fields.remaining))
    numbers = np.zeros(count, np.int64)
    _run(np.array(stored, np.uint8), numbers, wide, True)
    if numbers.max(initial=0) > highest:
        raise CorruptError(f"a table holds a number above {highest}")
    return numbers
