"""Apply LZ77 matches (Ziv and Lempel, 1977), and take out the literals between them.

Matches are rows (start, stop, distance), in order and without overlap. All bytes are moved by
`copy`, which runs as Python over a few rows or long ones, and so needs no Numba for them.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kraft.models.piece import Bytes

Matches = NDArray[np.int64]
Copies = NDArray[np.int64]
"""Rows (start, stop, origin): a stretch of a target, and where its bytes lie in a source."""

_FEW, _BYTES_PER_LONG_COPY = 256, 1 << 14


def _bytewise(target: Bytes, source: Bytes, copies: Copies) -> None:
    for row in range(len(copies)):
        start, stop, origin = copies[row, 0], copies[row, 1], copies[row, 2]
        for offset in range(stop - start):
            target[np.uint64(start + offset)] = source[np.uint64(origin + offset)]


@functools.cache
def _compiled() -> Callable[[Bytes, Bytes, Copies], None]:
    from kraft.jit import kernel, readonly

    bytewise = kernel(_bytewise)
    return lambda target, source, copies: bytewise(target, readonly(source), readonly(copies))


def copy(target: Bytes, source: Bytes, copies: Copies) -> None:
    """Make checked copies in order, as if byte by byte. `source` may be `target` itself."""
    if len(copies) > _FEW + len(target) // _BYTES_PER_LONG_COPY:
        _compiled()(target, source, copies)
        return
    written, read = target.data, source.data
    for start, stop, origin in copies.tolist():
        while start < stop:  # A copy that overlaps its source repeats, so each step can double.
            step = min(start - origin, stop - start) if source is target else stop - start
            written[start : start + step] = read[origin : origin + step]
            start += step


def matched_size(matches: Matches) -> int:
    return int((matches[:, 1] - matches[:, 0]).sum())


def as_copies(matches: Matches, position: int = 0) -> Copies:
    """With origins that count from `position` bytes before the data."""
    copies = matches.copy()
    copies[:, 2] = position + matches[:, 0] - matches[:, 2]
    return copies


def _gaps(matches: Matches, size: int) -> Copies:
    """What lies between the matches, and where that is among the literals."""
    starts, stops = np.append(0, matches[:, 1]), np.append(matches[:, 0], size)
    return np.column_stack([starts, stops, np.cumsum(stops - starts) - (stops - starts)])


def take_literals(data: Bytes, matches: Matches) -> Bytes:
    """`data` without its matches."""
    literals = np.empty(len(data) - matched_size(matches), np.uint8)
    start, stop, taken = _gaps(matches, len(data)).T
    copy(literals, data, np.column_stack([taken, taken + stop - start, start]))
    return literals


def apply_matches(data: Bytes, literals: Bytes, matches: Matches) -> None:
    """Fill `data` from a checked table. Matches that reach before `data` must be in it already."""
    copy(data, literals, _gaps(matches, len(data)))
    copy(data, data, as_copies(matches[matches[:, 2] <= matches[:, 0]]))
