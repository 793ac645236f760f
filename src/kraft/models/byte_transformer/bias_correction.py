"""Bias correction: scale each byte's probability by its count over its expected count.

The counts reach further back than the network sees. Most streams want a mild correction. An image
whose contrast was stretched lacks most values, and wants a sharp one. The two are mixed by how
well each has done.
"""

import numpy as np

from kraft.jit import Array, Record, f32, inline
from kraft.jit.lanes import load, splat, store
from kraft.jit.moves import lane, total
from kraft.jit.products import greatest
from kraft.models.byte_transformer.network import SYMBOLS
from kraft.models.transformer.numba_backend.arithmetic import clamped, exp2, log_odds, sigmoid
from kraft.models.transformer.shape import LOG2_E

_LEAST_COUNT = 2.0**-40

BIAS_CORRECTION = np.dtype(
    [
        *[(name, "f4", SYMBOLS) for name in ("counts", "expected", "mild", "sharp")],
        *[(name, "f4") for name in ("mild_prior", "sharp_prior", "mild_lead", "decay", "odds")],
        *[(name, "f4") for name in ("mild_scale", "sharp_scale")],
    ]
)


@inline
def forget(correction: Record) -> None:
    for index in range(0, SYMBOLS, 16):
        store(correction.counts, index, splat(f32(0)))
        store(correction.expected, index, splat(f32(0)))
    correction.odds = -correction.mild_lead


@inline
def _softmax(logits: Array, masses: Array) -> float:
    """Return the scale that normalises the masses."""
    best, sums = load(logits, 0), splat(f32(0))
    for index in range(16, SYMBOLS, 16):
        best = max(best, load(logits, index))
    top = greatest(best)
    for index in range(0, SYMBOLS, 16):
        own = exp2((load(logits, index) - top) * LOG2_E)
        store(masses, index, own)
        sums += own
    return f32(f32(1) / total(sums))


@inline
def weigh_bytes(correction: Record, logits: Array, masses: Array) -> None:
    """Give each byte its mass, and count what the network expects."""
    scale, decay = _softmax(logits, masses), correction.decay
    mild_prior, sharp_prior = correction.mild_prior, correction.sharp_prior
    mild_sums = sharp_sums = splat(f32(0))
    for index in range(0, SYMBOLS, 16):
        own, counts = load(masses, index) * scale, load(correction.counts, index)
        expected = load(correction.expected, index)
        mild = own * (counts + mild_prior) / (expected + mild_prior)
        sharp = own * (counts + sharp_prior) / (expected + sharp_prior)
        store(correction.mild, index, mild)
        store(correction.sharp, index, sharp)
        store(correction.expected, index, expected * decay + own)
        store(correction.counts, index, max(counts * decay, _LEAST_COUNT))
        mild_sums, sharp_sums = mild_sums + mild, sharp_sums + sharp
    mild_scale = correction.mild_scale = f32(1) / total(mild_sums)
    sharp_scale = correction.sharp_scale = f32(1) / total(sharp_sums)
    share = sigmoid(correction.odds)
    for index in range(0, SYMBOLS, 16):
        mild = load(correction.mild, index) * mild_scale
        sharp = load(correction.sharp, index) * sharp_scale
        store(masses, index, mild * (f32(1) - share) + sharp * share)


@inline
def count(correction: Record, byte: int) -> None:
    correction.counts[byte] += f32(1)
    sharp = correction.sharp[byte] * correction.sharp_scale
    odds = correction.odds + log_odds(sharp, correction.mild[byte] * correction.mild_scale)
    correction.odds = lane(clamped(splat(odds)), 0)
