"""Binarise a coefficient as 16-ary symbols, and give their logits under Student's t distribution.

The first symbol is the end of the block, a zero, or a signed class of magnitudes. Its logits come
from tables, since a decoder would have to wait for the arithmetic. Further symbols narrow the last
two classes down.
"""

import numpy as np

from kraft.jit import Array, Record, f32, i32, i64, inline, kernel, u64
from kraft.jit.integers import bit_length
from kraft.jit.lanes import Vector, convert, load, reinterpret, select, splat, store
from kraft.jit.moves import lane, lane_numbers
from kraft.models.jpeg.recipe import Recipe
from kraft.models.pixels.stages import logits
from kraft.models.pixels.vectors import log2, root, shuffler

END, ZERO = 0, 1
CLASSES = np.array([0, 1, 2, 3, 4, 5, 6, 22, 32769])
"""Where each class starts. Its symbol is twice its index, and one more for negative values."""
FIRST_WIDE_CLASS = 6
LEVELS, LEANS = 64, 256
"""Scales come in quarters of an octave from 1/256. A lean is a mean in parts of a scale."""

_SIGNS = np.tile(np.array([1, -1], np.float32), 8)
_OUTER_EDGES = np.repeat(CLASSES[1:] - 0.5, 2).astype(np.float32)
_SCALES = np.outer(2.0 ** np.arange(-8, 8), np.arange(9, 16, 2) / 8).astype(np.float32).ravel()
_END_NODE, _ZERO_NODE = np.eye(16, dtype=np.float32)[[8, 4]]
"""The nodes that part the end from a zero, and both from a magnitude of one."""
_FLOOR, _SURE = 2.0**-19, 20.0

CURVES = np.dtype(
    [
        ("firsts", "f4", LEVELS * LEANS * 16),
        ("leans", "f4", LEVELS),
        ("ends", "f4", 2 * LEVELS * 16),
        *[(name, "f4") for name in ("width", "core", "tail", "far_tail", "end_gain")],
        ("spare", "f4", 11),
    ]
)

_inner_edges, _following = shuffler([17, 16, *range(14)]), shuffler(range(1, 17))


def configure(curves: Array, recipe: Recipe) -> None:
    """Set up an array of one `CURVES`."""
    for name in "width", "core", "end_gain":
        curves[name] = getattr(recipe, name) / 256
    curves["tail"] = recipe.tail / 512
    curves["far_tail"] = recipe.far_tail * recipe.tail * 3 / 2**19
    curves["leans"] = recipe.lean_steps / (_SCALES.astype(float) + recipe.lean_floor / 256)
    _tabulate(curves)


@inline
def _below(curves: Record, distances: Vector, scale: float) -> Vector:
    """Twice the probability below each distance from the mean, less one.

    The width is about that at which rounded values err by `scale`, even if few are not zero.
    """
    width2 = root(splat(scale)) * curves.core + scale * scale * curves.width
    sine = distances / root(distances * distances + width2)
    cosine2 = 1.0 - sine * sine
    return sine * ((cosine2 * curves.far_tail + curves.tail) * cosine2 + 1.0)


@kernel
def _tabulate(array: Array) -> None:
    curves = array[0]
    for level in range(LEVELS):
        for lean in range(LEANS):
            mean = f32(lean - LEANS // 2) / curves.leans[level]
            below = _below(curves, load(_OUTER_EDGES, 0) - load(_SIGNS, 0) * mean, _SCALES[level])
            masses = max(below - _inner_edges(below, 0.0 - below), 0.0)
            halved = select(lane_numbers() <= ZERO, masses * 0.5, masses)
            store(curves.firsts, 16 * (level * LEANS + lean), logits(halved + _FLOOR))
        # A zero ends the block if nothing follows. After a zero, something must.
        growth = splat(f32(1) + _SCALES[level] * curves.end_gain)
        odds = max(growth * growth * (growth * growth) - 1.0, _FLOOR)
        store(curves.ends, 32 * level, load(_END_NODE, 0) * log2(odds))
        surplus = load(_ZERO_NODE, 0) * log2(1.0 + 1.0 / odds)
        store(curves.ends, 32 * level + 16, load(_END_NODE, 0) * _SURE + surplus)


@inline
def level_of(scale: float) -> int:
    bits = i64(lane(reinterpret(splat(scale), i32), 0))
    return min(max((bits >> 21) - 4 * (127 - 8), 0), LEVELS - 1)


@inline
def lean_of(curves: Record, mean: float, level: int) -> int:
    return min(max(i64(mean * curves.leans[u64(level)] + f32(LEANS / 2 + 0.5)), 0), LEANS - 1)


@inline
def first_symbol(value: int) -> int:
    size = abs(value)
    return max(2 * (min(size, FIRST_WIDE_CLASS) + (size >= CLASSES[-2])) + (value < 0), ZERO)


@inline
def first_logits(curves: Record, level: int, lean: int, rest_level: int, goes_on: bool) -> Vector:
    own = load(curves.firsts, 16 * (level * LEANS + lean))
    return own + load(curves.ends, 32 * rest_level + 16 * goes_on)


@inline
def bins(low: int, high: int) -> tuple[Vector, Vector]:
    """Where sixteen bins of magnitudes start and stop. Those of the last class double in width."""
    shift = max(bit_length(high - low - 1) - 4, 0)
    doubling = (splat(i32(16)) << lane_numbers()) - 16
    steps = select(low == CLASSES[-2] and high == CLASSES[-1], doubling, lane_numbers() << shift)
    starts = min(steps + low, high)
    return starts, _following(starts, splat(i32(high)))


@inline
def bin_logits(curves: Record, starts: Vector, stops: Vector, mean: float, scale: float) -> Vector:
    low = _below(curves, convert(starts, f32) - (mean + f32(0.5)), scale)
    high = _below(curves, convert(stops, f32) - (mean + f32(0.5)), scale)
    return logits(max(high - low, 0.0) + select(stops > starts, splat(f32(_FLOOR)), 2.0**-40))
