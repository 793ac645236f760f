"""Predict each coefficient's value from sixteen taps, by a least-squares fit for each place.

Lanes 0 to 3 say how the samples run across the block's top edge, at the coefficient's horizontal
frequency and as far as they are known. Lanes 4 to 7 do so for the left edge. Lanes 8 to 11 are the
same coefficient above, to the left and in the guides. Lanes 12 to 15 are those again, each times
the slope at which it has lately predicted.
"""

import numpy as np

from kraft.jit import Array, Record, f32, i64, inline, u64
from kraft.jit.lanes import Vector, convert, load, select, splat, store
from kraft.jit.moves import lane_numbers, total
from kraft.models.jpeg import dct
from kraft.models.jpeg.recipe import Recipe
from kraft.models.jpeg.window import ABOVE, FIRST_GUIDE, LEFT, SECOND_GUIDE, TINY, Around
from kraft.models.mixing.network import nudge
from kraft.models.pixels.vectors import clamp, shuffler

FIT = np.dtype(
    [
        *[(name, "f4", 16) for name in ("weights", "targets")],
        ("covariances", "f4", 16 * 16),
        ("count", "i8"),
        ("spare", "i8", 7),
    ]
)
MEANS = np.dtype(
    [
        *[(name, "f4", 16) for name in ("taps", "used", "others", "slopes")],
        *[(name, "i8") for name in ("fit_period", "fit_start", "is_sampled")],
        *[(name, "f4") for name in ("fit_fading", "ridge", "least_damping", "error_damping")],
        *[(name, "f4") for name in ("slope_share", "slope_damping")],
        ("spare", "f4", 4),
    ],
    align=True,
)
_STEEPEST, _GREATEST_WEIGHT = 4.0, 16.0


def _edge_lanes(first: int) -> Array:
    """For each frequency, what it adds to four taps of its own block, then of the next one.

    With a, b and c the last samples before an edge and d and e the first after it, the taps are
    c - d, c - b, e - d and b - a.
    """
    lanes = np.zeros((8, 16), np.float32)
    lanes[:, first] = dct.samples(-1, 0, 0, 0, 0, 0, 0, 0)
    lanes[:, first + 2] = dct.samples(-1, 1, 0, 0, 0, 0, 0, 0)
    lanes[:, first + 8] = dct.samples(0, 0, 0, 0, 0, 0, 0, 1)
    lanes[:, first + 9] = dct.samples(0, 0, 0, 0, 0, 0, -1, 1)
    lanes[:, first + 11] = dct.samples(0, 0, 0, 0, 0, -1, 1, 0)
    return lanes.ravel()


_TOP, _SIDE, _V, _U = _edge_lanes(0), _edge_lanes(4), dct.V, dct.U
_handed_on = shuffler([*range(8, 12), *range(28, 32)] * 2)


def configure(means: Record, recipe: Recipe) -> None:
    means["fit_period"], means["fit_start"] = recipe.fit_period, recipe.fit_start
    means["fit_fading"] = 1 - recipe.fit_fading / 65536
    for name in "ridge", "least_damping", "error_damping", "slope_share", "slope_damping":
        means[name] = getattr(recipe, name) / 256


@inline
def _add_to_edges(own: Record, k: int, value: float) -> None:
    v, u = _V[u64(k)], _U[u64(k)]
    nudge(own.edges, 16 * u, load(_TOP, 16 * v) * value)
    nudge(own.edges, 16 * v, load(_SIDE, 16 * u) * value)


@inline
def _find_slopes(means: Record, own: Record) -> None:
    slopes = load(own.products, 0) / (load(own.squares, 0) + means.slope_damping)
    store(means.slopes, 0, select(lane_numbers() < 12, 1.0, clamp(slopes, _STEEPEST)))


@inline
def begin(means: Record, around: Around, x: int, y: int, base: int) -> None:
    own, above, left, number = around.own, around.above, around.left, lane_numbers()
    for at in range(0, 8 * 16, 16):
        edges = _handed_on(load(above.edges, at), load(left.edges, at))
        store(own.edges, at, select(number < 8, edges, 0.0))
    _add_to_edges(own, 0, f32(base))
    store(means.used, 0, select(number < 4, splat(f32(y > 0)), f32(x > 0)))
    products = load(above.products, 0) + load(left.products, 0)
    squares = load(above.squares, 0) + load(left.squares, 0)
    store(own.products, 0, products * means.slope_share + TINY)
    store(own.squares, 0, squares * means.slope_share + TINY)
    _find_slopes(means, own)
    means.is_sampled = not (x + 3 * y) % means.fit_period


@inline
def taps_at(means: Record, window: Record, own: Record, k: int) -> Vector:
    values, number = window.values, lane_numbers()
    near = select(number & 1 == 0, splat(values[u64(ABOVE + k)]), values[u64(LEFT + k)])
    far = select(
        number & 1 == 0, splat(values[u64(FIRST_GUIDE + k)]), values[u64(SECOND_GUIDE + k)]
    )
    others = convert(select(number & 2 == 0, near, far), f32)
    edges = select(number < 4, load(own.edges, 16 * _U[u64(k)]), load(own.edges, 16 * _V[u64(k)]))
    taps = select(number < 8, edges * load(means.used, 0), others * load(means.slopes, 0))
    store(means.others, 0, others)
    store(means.taps, 0, taps)
    return taps


@inline
def predict(fit: Record, taps: Vector) -> float:
    return total(taps * load(fit.weights, 0))  # type: ignore[no-any-return]


@inline
def _relax(means: Record, fit: Record, index: int) -> None:
    """One step of Gauss and Seidel toward the solution."""
    weights = load(fit.weights, 0)
    explained = total(load(fit.covariances, 16 * index) * weights)
    rest = fit.targets[u64(index)] - explained - means.ridge * fit.weights[u64(index)]
    step = rest / (fit.covariances[u64(17 * index)] + means.ridge)
    moved = select(lane_numbers() == index, weights + step, weights)
    store(fit.weights, 0, clamp(moved, _GREATEST_WEIGHT))


@inline
def weight_of(means: Record, scale: float, miss: float, quantiser: float) -> float:
    """Roughly the inverse of a case's variance, and less for an outlier."""
    variance = scale * scale + means.least_damping + miss * miss * means.error_damping
    return f32(1) / (variance * (quantiser * quantiser))  # type: ignore[no-any-return]


@inline
def observe(means: Record, fit: Record, own: Record, k: int, value: float, weight: float) -> None:
    _add_to_edges(own, k, value)
    # The slopes lag by a coefficient, so that the next mean need not wait for them.
    _find_slopes(means, own)
    others = load(means.others, 0)
    nudge(own.products, 0, others * (weight * value))
    nudge(own.squares, 0, others * others * weight)
    if fit.count < means.fit_start or means.is_sampled:
        fit.count += 1
        weighted, fading = load(means.taps, 0) * weight, means.fit_fading
        store(fit.targets, 0, load(fit.targets, 0) * fading + (weighted * value + TINY))
        for index in range(16):
            seen = load(fit.covariances, 16 * index) * fading
            store(fit.covariances, 16 * index, seen + (weighted * means.taps[index] + TINY))
        _relax(means, fit, 2 * i64(fit.count) & 15)
        _relax(means, fit, 2 * i64(fit.count) + 9 & 15)
