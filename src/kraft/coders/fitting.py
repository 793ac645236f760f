"""Maximum-likelihood fits of the distributions. `kraft.info` offers them."""

import itertools
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.coders.curves import GAUSSIAN, LAPLACE, LOGISTIC, Reals
from kraft.coders.densities import log_density
from kraft.coders.distribution import MAX_ALPHABET, Distribution
from kraft.coders.inputs import Values, as_integers, as_reals, as_weights, refuse_symbols
from kraft.errors import DistributionError

_MAX_ROUNDS = 1000


class Fit(NamedTuple):
    """The parameters of a Gaussian, Laplace or logistic density."""

    mean: float
    scale: float


class MixtureFit(NamedTuple):
    """A weight, a mean and a scale for each component, in the order of the means."""

    weights: Reals
    means: Reals
    scales: Reals


def _samples(samples: Values, weights: Values) -> tuple[Reals, Reals]:
    """Flat samples, and their shares of one."""
    x = as_reals(samples, "samples").astype(np.float64).ravel()
    if not len(x) or not np.isfinite(x).all():
        raise DistributionError("a fit needs one sample at least, and none NaN or infinite")
    if weights is None:
        return x, np.full(len(x), 1 / len(x))
    shares = as_weights(as_reals(weights, "weights").ravel(), "weights")
    if len(shares) != len(x):
        raise DistributionError(f"there are {len(shares)} weights for {len(x)} samples")
    return x, shares / shares.sum()


def _symbols(symbols: Values) -> NDArray[np.int32]:
    flat = as_integers(symbols).ravel()
    if not len(flat):
        raise DistributionError("a fit needs one symbol at least")
    return flat


def fit_categorical(symbols: Values, alphabet: int | None = None) -> Reals:
    """The share of each symbol from 0 to `alphabet - 1`, or to the highest that occurs."""
    flat = _symbols(symbols)
    limit = MAX_ALPHABET if alphabet is None else alphabet
    refuse_symbols(flat, (flat < 0) | (flat >= limit), f"is outside 0 to {limit - 1}")
    return np.bincount(flat, minlength=alphabet or 0) / len(flat)


def fit_bernoulli(bits: Values) -> float:
    """The share of ones."""
    return float(fit_categorical(bits, 2)[1])


def fit_uniform(symbols: Values) -> tuple[int, int]:
    """The `size` and `low` of the narrowest uniform distribution that holds the symbols."""
    flat = _symbols(symbols)
    return int(flat.max()) - int(flat.min()) + 1, int(flat.min())


def fit_gaussian(samples: Values, weights: Values = None) -> Fit:
    """The mean and the standard deviation, which is 0 for constant samples."""
    x, shares = _samples(samples, weights)
    mean = x[0] + shares @ (x - x[0])
    return Fit(float(mean), float(np.sqrt(shares @ (x - mean) ** 2)))


def fit_laplace(samples: Values, weights: Values = None) -> Fit:
    """The median and the mean distance from it."""
    x, shares = _samples(samples, weights)
    if weights is None:
        median = np.median(x)
    else:
        median = np.quantile(x, 0.5, weights=shares, method="inverted_cdf")
    return Fit(float(median), float(shares @ np.abs(x - median)))


def fit_logistic(samples: Values, weights: Values = None) -> Fit:
    """The logistic's mean and scale, by Newton's method from those of the Laplace fit."""
    x, shares = _samples(samples, weights)
    centre, unit = fit_laplace(x, weights)
    if unit == 0:
        return Fit(centre, 0.0)
    # With z = slope * y + offset, the log-likelihood is concave in the two.
    basis, line = np.stack([(x - centre) / unit, np.ones_like(x)]), np.array([1.0, 0.0])
    for _ in range(_MAX_ROUNDS):
        pull = np.tanh(line @ basis / 2)
        gradient = np.array([1 / line[0], 0]) - basis @ (shares * pull)
        curvature = basis * (shares * (1 - pull**2) / 2) @ basis.T + np.diag([line[0] ** -2, 0])
        step = np.linalg.solve(curvature, gradient)
        line += step / max(1.0, 2 * abs(step).max() / line[0])
        if abs(step).max() < 1e-10:
            break
    return Fit(float(centre - unit * line[1] / line[0]), float(unit / line[0]))


_FAMILIES = {
    "gaussian": (fit_gaussian, GAUSSIAN),
    "laplace": (fit_laplace, LAPLACE),
    "logistic": (fit_logistic, LOGISTIC),
}


def fit_mixture(
    samples: Values,
    components: int,
    family: Literal["gaussian", "laplace", "logistic"] = "gaussian",
) -> MixtureFit:
    """A local maximum, by expectation maximisation from equal slices of the sorted samples.

    A scale stays above a quarter of the smallest gap between samples, since the likelihood of a
    component on one repeated value has no bound.
    """
    ordered = np.sort(_samples(samples, None)[0])
    if family not in _FAMILIES or not 1 <= components <= len(ordered):
        raise DistributionError(
            f"a mixture needs 1 to {len(ordered)} components, of a family in {list(_FAMILIES)}"
        )
    fit, kind = _FAMILIES[family]
    x, counts = np.unique(ordered, return_counts=True)
    least = np.diff(x).min() / 4 if len(x) > 1 else 0.25
    fits = [fit_gaussian(part) for part in np.array_split(ordered, components)]
    weights, best = np.full(components, 1 / components), -np.inf
    for _ in range(_MAX_ROUNDS):
        means, scales = np.array(fits).T
        scales = np.maximum(scales, least)
        joint = np.log(weights / scales) + log_density(kind, (x[:, None] - means) / scales)
        each = np.logaddexp.reduce(joint, axis=1)
        if (likelihood := counts @ each / len(ordered)) < best + 1e-6:
            break
        shares = np.maximum(np.exp(joint - each[:, None]).T * counts, 1e-300)
        fits = [fit(x, row) for row in shares]
        weights, best = shares.sum(1) / len(ordered), likelihood
    order = np.argsort(means)
    return MixtureFit(weights[order], means[order], scales[order])


def fit_quantized(
    symbols: Values, family: Callable[[float, float, int, int], Distribution], low: int, high: int
) -> Fit:
    """The parameters at which `family`, such as QuantizedGaussian, codes symbols in fewest bits.

    Unlike the fits of densities, this allows for the rounding and for the tails in the edge bins.
    """
    values, counts = np.unique(_symbols(symbols), return_counts=True)

    def bits(fit: Fit) -> float:
        return float(family(*fit, low, high).costs(values) @ counts)

    mean, deviation = fit_gaussian(values, counts)
    best, step = Fit(mean, max(deviation, 0.1)), 0.5
    for _ in range(_MAX_ROUNDS):
        nearby = [
            Fit(best.mean + across * best.scale, min(best.scale * 2**up, 2.0**40))
            for across, up in itertools.product([0, -step, step], repeat=2)
        ]
        best = min(nearby, key=bits)
        step /= 2 if best is nearby[0] else 1
        if step < 1e-5:
            break
    return best
