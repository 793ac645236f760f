"""Entropy, divergences and code lengths, in bits, and maximum-likelihood fits.

A distribution is probabilities or counts along the last axis, or one from `kraft.coders`. It is
normalised first. Other axes broadcast, and give an array of results in place of a float.
Measures work on logarithms, because a Gaussian's tail soon falls below the smallest float.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.coders.distribution import Distribution
from kraft.coders.fitting import (
    fit_bernoulli,
    fit_categorical,
    fit_gaussian,
    fit_laplace,
    fit_logistic,
    fit_mixture,
    fit_quantized,
    fit_uniform,
)
from kraft.coders.inputs import Values, as_reals, as_weights
from kraft.errors import DistributionError

__all__ = [
    "conditional_entropy",
    "cross_entropy",
    "entropy",
    "expected_length",
    "f_divergence",
    "fit_bernoulli",
    "fit_categorical",
    "fit_gaussian",
    "fit_laplace",
    "fit_logistic",
    "fit_mixture",
    "fit_quantized",
    "fit_uniform",
    "jensen_shannon",
    "kl",
    "kl_bernoulli",
    "kl_gaussian",
    "kl_laplace",
    "kl_logistic",
    "kl_uniform",
    "kraft_sum",
    "mutual_information",
    "total_variation",
]

Reals = NDArray[np.float64]
Result = float | Reals

_NATS_PER_BIT = np.log(2)


def _result(values: Any) -> Result:
    return float(values) + 0.0 if np.ndim(values) == 0 else np.asarray(values) + 0.0  # No -0.0.


def _logs(p: Values) -> Reals:
    """The normalised log2 probabilities. Only an impossible symbol has minus infinity."""
    with np.errstate(divide="ignore"):
        logs = p._log_weights() if isinstance(p, Distribution) else np.log2(as_weights(p))
    logs = logs - logs.max(-1, keepdims=True)
    return np.asarray(logs - np.log2(np.exp2(logs).sum(-1, keepdims=True)))


def _together(*arrays: Reals) -> tuple[Reals, ...]:
    try:
        return np.broadcast_arrays(*arrays)
    except ValueError:
        raise DistributionError(f"shapes {[each.shape for each in arrays]} do not match") from None


def _aligned(p: Reals, other: Reals) -> tuple[Reals, ...]:
    if p.shape[-1:] != other.shape[-1:]:
        raise DistributionError(f"shapes {p.shape} and {other.shape} have different alphabets")
    return _together(p, other)


def _pair(p: Values, q: Values) -> tuple[Reals, ...]:
    if isinstance(p, Distribution) and isinstance(q, Distribution) and p.low != q.low:
        raise DistributionError(f"the alphabets start at different symbols, {p.low} and {q.low}")
    return _aligned(_logs(p), _logs(q))


def _expectation(log_p: Reals, values: Reals) -> Reals:
    """Impossible symbols add nothing. An infinite value of any other makes the mean infinite."""
    values = np.where(log_p > -np.inf, values, 0)
    infinite = values == np.inf
    mean = (np.exp2(log_p) * np.where(infinite, 0, values)).sum(-1)
    return np.where(infinite.any(-1), np.inf, mean)


def _kl(log_p: Reals, log_q: Reals) -> Reals:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.maximum(_expectation(log_p, log_p - log_q), 0))


def entropy(p: Values) -> Result:
    """The least expected bits for a symbol drawn from `p`."""
    log_p = _logs(p)
    return _result(_expectation(log_p, -log_p))


def cross_entropy(p: Values, q: Values) -> Result:
    """The expected bits for a symbol drawn from `p` and coded by `q`. It may be infinite."""
    log_p, log_q = _pair(p, q)
    return _result(_expectation(log_p, -log_q))


def kl(p: Values, q: Values) -> Result:
    """The Kullback-Leibler divergence: what coding `p` by `q` costs beyond the entropy."""
    return _result(_kl(*_pair(p, q)))


def _joint(joint: Values) -> Reals:
    table = as_reals(joint, "joint probabilities")
    if table.ndim < 2:
        raise DistributionError(
            "a joint distribution needs a row for each x and a column for each y"
        )
    flat = table.reshape(*table.shape[:-2], table.shape[-2] * table.shape[-1])
    return np.exp2(_logs(flat)).reshape(table.shape)


def conditional_entropy(joint: Values) -> Result:
    """H(Y | X), from `joint[x, y]`."""
    table = _joint(joint)
    with np.errstate(divide="ignore", invalid="ignore"):
        surprise = -np.log2(table / table.sum(-1, keepdims=True))
        return _result(_expectation(np.log2(table), surprise).sum(-1))


def mutual_information(joint: Values) -> Result:
    """I(X; Y), from `joint[x, y]`."""
    table = _joint(joint)
    return _result(np.maximum(entropy(table.sum(-2)) - conditional_entropy(table), 0))


def total_variation(p: Values, q: Values) -> Result:
    """The largest difference between the probabilities of one event, from 0 to 1."""
    p, q = np.exp2(_pair(p, q))
    return _result(abs(p - q).sum(-1) / 2)


def jensen_shannon(p: Values, q: Values) -> Result:
    """The mean divergence from their mean, from 0 to 1 bit. Its square root is a metric."""
    log_p, log_q = _pair(p, q)
    log_mean = np.logaddexp2(log_p, log_q) - 1
    return _result((_kl(log_p, log_mean) + _kl(log_q, log_mean)) / 2)


def f_divergence(
    p: Values,
    q: Values,
    f: Callable[[Reals], Reals],
    *,
    at_zero: float | None = None,
    slope: float | None = None,
) -> Result:
    """The sum of q f(p / q), for a convex `f` of arrays with f(1) = 0. Its unit is that of `f`.

    Where p is 0 it needs `at_zero`, the limit of f at 0, unless `f` can be evaluated there. Where
    only q is 0 it needs `slope`, the limit of f(t) / t at infinity.
    """
    log_p, log_q = _pair(p, q)
    p, q, in_p, in_q = np.exp2(log_p), np.exp2(log_q), log_p > -np.inf, log_q > -np.inf
    with np.errstate(all="ignore"):
        ratios = np.where(in_q, np.exp2(log_p - log_q), 1.0)
        values = np.asarray(f(ratios), np.float64)
        if at_zero is not None:
            values = np.where(ratios == 0, at_zero, values)
        elif np.isnan(values[in_q & ~in_p]).any():
            raise DistributionError("p is 0 somewhere and f(0) is NaN: give its limit as at_zero=")
        if slope is None and (in_p & ~in_q).any():
            raise DistributionError("q is 0 where p is not: give the limit of f(t) / t as slope=")
        # Each term is weighed by the larger probability, since the smaller may underflow.
        values = np.where(in_q, values / np.maximum(ratios, 1), slope or 0.0)
    if (in_p & in_q & (p + q > 0) & ~np.isfinite(values)).any():
        raise DistributionError("p / q or f(p / q) is beyond a float's range: narrow the alphabet")
    values = np.where(in_p & in_q & (p + q == 0), 0, values)
    return _result(_expectation(np.maximum(log_p, log_q), values))


def _finite(*parameters: Values) -> tuple[Reals, ...]:
    arrays = [as_reals(each, "parameters").astype(np.float64) for each in parameters]
    if not all(np.isfinite(each).all() for each in arrays):
        raise DistributionError("a parameter is NaN or infinite")
    return _together(*arrays)


def _standardised(*parameters: Values) -> tuple[Reals, Reals]:
    """The distance between two means and the first scale, in units of the second scale."""
    mean_p, scale_p, mean_q, scale_q = _finite(*parameters)
    if (scale_p <= 0).any() or (scale_q <= 0).any():
        raise DistributionError("a scale must be positive")
    return abs(mean_p - mean_q) / scale_q, scale_p / scale_q


def kl_gaussian(mean_p: Values, scale_p: Values, mean_q: Values, scale_q: Values) -> Result:
    """The divergence of one normal density from another."""
    distance, ratio = _standardised(mean_p, scale_p, mean_q, scale_q)
    return _result(((distance**2 + ratio**2 - 1) / 2 - np.log(ratio)) / _NATS_PER_BIT)


def kl_laplace(mean_p: Values, scale_p: Values, mean_q: Values, scale_q: Values) -> Result:
    """The divergence of one Laplace density from another."""
    distance, ratio = _standardised(mean_p, scale_p, mean_q, scale_q)
    nats = distance + ratio * np.exp(-distance / ratio) - 1 - np.log(ratio)
    return _result(nats / _NATS_PER_BIT)


def kl_logistic(mean_p: Values, mean_q: Values, scale: Values) -> Result:
    """The divergence between logistic densities of one scale, the case with a closed form."""
    half = np.maximum(_standardised(mean_p, scale, mean_q, scale)[0] / 2, 1e-100)
    return _result(2 * (half / np.tanh(half) - 1) / _NATS_PER_BIT)


def kl_bernoulli(p: Values, q: Values) -> Result:
    """The divergence between two coins, from their probabilities of a one."""
    return kl(*(np.stack([1 - each, each], -1) for each in _finite(p, q)))


def kl_uniform(size_p: Values, size_q: Values) -> Result:
    """The divergence between uniform distributions that start at the same symbol."""
    ratio = _standardised(0, size_q, 0, size_p)[1]
    return _result(np.where(ratio >= 1, np.log2(ratio), np.inf))


def _lengths(lengths: Values) -> Reals:
    """As floats, in which a missing codeword is infinitely long."""
    array = np.atleast_1d(as_reals(getattr(lengths, "lengths", lengths), "lengths"))
    if not (array >= 0).all():
        raise DistributionError("the lengths must not be negative or NaN")
    return np.where(array > 0, array.astype(np.float64), np.inf)


def kraft_sum(lengths: Values, radix: int = 2) -> Result:
    """The sum of radix**-length, which is at most 1 just if a prefix code has these lengths.

    A PrefixCode serves too. A length of 0 means that the symbol has no codeword.
    """
    return _result((float(radix) ** -_lengths(lengths)).sum(-1))


def expected_length(p: Values, lengths: Values) -> Result:
    """The mean codeword length, which is infinite if a possible symbol has no codeword."""
    return _result(_expectation(*_aligned(_logs(p), _lengths(lengths))))
