"""Apply LZ77 matches (Ziv and Lempel, 1977), and take out the literals between them.

A table has a row (start, stop, distance) for each match, in order and without overlap. The two
loops run as Python over a few matches or long ones, which needs no Numba, and otherwise compiled.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.models.piece import Bytes

Matches = NDArray[np.int64]
_Loop = Callable[[Any, Any, Any], None]

_FEW, _BYTES_PER_LONG_MATCH = 64, 1 << 14


def _move(target: Any, start: int, source: Any, origin: int, count: int) -> None:
    """As if byte by byte: a match that overlaps itself repeats, so each step can double."""
    stop = start + count
    while start < stop:
        step = min(start - origin, stop - start) if source is target else count
        target[start : start + step] = source[origin : origin + step]
        start += step


def _apply(data: Any, literals: Any, rows: Any) -> None:
    taken = done = 0
    for index in range(len(rows)):
        start, stop, distance = rows[index][0], rows[index][1], rows[index][2]
        _move(data, done, literals, taken, start - done)
        if distance <= start:
            _move(data, start, data, start - distance, stop - start)
        taken, done = taken + start - done, stop
    _move(data, done, literals, taken, len(data) - done)


def _take(literals: Any, data: Any, rows: Any) -> None:
    taken = done = 0
    for index in range(len(rows)):
        start, stop = rows[index][0], rows[index][1]
        _move(literals, taken, data, done, start - done)
        taken, done = taken + start - done, stop
    _move(literals, taken, data, done, len(data) - done)


@functools.cache
def _kernels() -> dict[_Loop, _Loop]:
    from numba.extending import overload

    from kraft.jit import kernel, u64

    def bytewise(target: Any, start: int, source: Any, origin: int, count: int) -> None:
        for offset in range(count):
            target[u64(start + offset)] = source[u64(origin + offset)]

    overload(_move, jit_options={"_nrt": False}, strict=False)(lambda *_: bytewise)
    return {loop: kernel(loop) for loop in (_apply, _take)}


def _run(loop: _Loop, target: Bytes, source: Bytes, matches: Matches) -> None:
    if len(matches) <= _FEW + max(len(target), len(source)) // _BYTES_PER_LONG_MATCH:
        loop(target.data, source.data, matches.tolist())
    else:
        from kraft.jit import readonly

        _kernels()[loop](target, readonly(source), readonly(matches))


def matched_size(matches: Matches) -> int:
    return int((matches[:, 1] - matches[:, 0]).sum())


def take_literals(data: Bytes, matches: Matches) -> Bytes:
    """`data` without its matches."""
    _run(_take, literals := np.empty(len(data) - matched_size(matches), np.uint8), data, matches)
    return literals


def apply_matches(data: Bytes, literals: Bytes, matches: Matches) -> None:
    """Fill `data` from a checked table. Matches that reach before `data` must be in it already."""
    _run(_apply, data, literals, matches)
