"""The blocks around the one being coded, and its guides: the same place in earlier components.

All values here are dequantised, so that what the model learns holds for any quantisers.
"""

from typing import NamedTuple

import numpy as np

from kraft.jit import Array, Record, f32, i32, i64, inline, u64
from kraft.jit.lanes import convert, load, splat, store
from kraft.models.jpeg import dct
from kraft.models.jpeg.strips import MAX_SAMPLING
from kraft.models.pixels.vectors import clamp

TINY = 2.0**-20
"""Added to whatever fades, so that nothing becomes subnormal."""
OWN, ABOVE, LEFT, FIRST_GUIDE, SECOND_GUIDE, NOTHING = range(0, 6 * 64, 64)
"""Where each block's coefficients start in `Window.values`."""

BLOCK = np.dtype(
    [
        ("values", "i4", 64),
        *[(name, "f4", 64) for name in ("sizes", "blurred", "wide")],
        ("edges", "f4", 8 * 16),
        *[(name, "f4", 16) for name in ("products", "squares")],
        ("guide_dcs", "i4", 16),
    ],
    align=True,
)
"""What a block leaves to those after it."""

GUIDE = np.dtype(
    [
        ("quantisers", "f4", 64),
        *[(name, "i8") for name in ("first", "width", "across", "down")],
        ("spare", "i8", 4),
    ],
    align=True,
)
"""An earlier component, of which `across` by `down` blocks cover one of ours. None if zero."""

WINDOW = np.dtype(
    [
        ("values", "i4", 6 * 64),
        *[(name, "f4", 64) for name in ("quantisers", "reciprocals")],
        ("guides", GUIDE, 2),
    ],
    align=True,
)

_DOWNWARD, _ACROSS = dct.shrinking(dct.V), dct.shrinking(dct.U)
_GREATEST = 2.0**23
_V, _U = dct.V, dct.U

Planes = tuple[Array, Array, Array]
"""The start and the length of each block of a strip, and the values that these point to."""


class Around(NamedTuple):
    """The `BLOCK` being coded, which starts as the one two rows up, and those that touch it."""

    own: Record
    above: Record
    left: Record
    above_left: Record
    above_right: Record


@inline
def _shrink(guide: Record, planes: Planes, x: int, y: int, into: Array, row: int) -> None:
    """The coefficients that the guide would have at our resolution."""
    starts, lengths, values = planes
    a = b = c = d = splat(f32(0))
    for down in range(guide.down):
        for across in range(guide.across):
            block = guide.first + (y * guide.down + down) * guide.width + x * guide.across + across
            start = i64(starts[u64(block)])
            for k in range(lengths[u64(block)]):
                value = f32(values[u64(start + k)]) * guide.quantisers[u64(k)]
                v = (((guide.down - 1) * MAX_SAMPLING + down) * 8 + _V[u64(k)]) * 64
                u = (((guide.across - 1) * MAX_SAMPLING + across) * 8 + _U[u64(k)]) * 64
                a += load(_DOWNWARD, v) * load(_ACROSS, u) * value
                b += load(_DOWNWARD, v + 16) * load(_ACROSS, u + 16) * value
                c += load(_DOWNWARD, v + 32) * load(_ACROSS, u + 32) * value
                d += load(_DOWNWARD, v + 48) * load(_ACROSS, u + 48) * value
    store(into, row, convert(clamp(a, _GREATEST), i32))
    store(into, row + 16, convert(clamp(b, _GREATEST), i32))
    store(into, row + 32, convert(clamp(c, _GREATEST), i32))
    store(into, row + 48, convert(clamp(d, _GREATEST), i32))


@inline
def _between(above: int, left: int, x: int, y: int) -> int:
    return (i64(above if y else left) + i64(left if x else above)) >> 1


@inline
def begin(window: Record, planes: Planes, around: Around, x: int, y: int) -> int:
    """Fill the window. Return the base, from which DC coefficients count while it is in use."""
    values, own, above, left = window.values, around.own, around.above, around.left
    for at in range(0, 64, 16):
        store(values, OWN + at, splat(i32(0)))
        store(values, ABOVE + at, load(above.values, at))
        store(values, LEFT + at, load(left.values, at))
    for index in range(2):
        dc = FIRST_GUIDE + 64 * index
        _shrink(window.guides[index], planes, x, y, values, dc)
        own.guide_dcs[index] = values[dc]
        values[dc] -= _between(above.guide_dcs[index], left.guide_dcs[index], x, y)
    base = _between(above.values[0], left.values[0], x, y)
    values[ABOVE], values[LEFT] = (values[ABOVE] - base) * (y > 0), (values[LEFT] - base) * (x > 0)
    return base


@inline
def end(window: Record, own: Record, base: int) -> None:
    for at in range(0, 64, 16):
        store(own.values, at, load(window.values, OWN + at))
    own.values[0] += base
