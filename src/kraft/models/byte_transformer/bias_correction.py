"""Bias correction: scale each byte's probability by its count over its expected count.

The counts reach further back than the network sees. Most streams want a mild correction. An image
whose contrast was stretched lacks most values, and wants a sharp one. The two are mixed by how
well each has done.
"""

import numpy as np

from kraft.jit import Array, Record, f32, inline, outline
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
    ]
)


@inline
def forget(correction: Record) -> None:
    for index in range(0, SYMBOLS, 16):
        store(correction.counts, index, splat(f32(0)))
        store(correction.expected, index, splat(f32(0)))
    correction.odds = -correction.mild_lead


@outline
def _normalise(masses: Array) -> None:
    sums = splat(f32(0))
    for index in range(0, SYMBOLS, 16):
        sums += load(masses, index)
    scale = f32(1) / total(sums)
    for index in range(0, SYMBOLS, 16):
        store(masses, index, load(masses, index) * scale)


@inline
def weigh_bytes(correction: Record, logits: Array, masses: Array) -> None:
    """Give each byte its mass, and count what the network expects."""
    best = load(logits, 0)
    for index in range(16, SYMBOLS, 16):
        best = max(best, load(logits, index))
    top = greatest(best)
    for index in range(0, SYMBOLS, 16):
        store(masses, index, exp2((load(logits, index) - top) * LOG2_E))
    _normalise(masses)
    for index in range(0, SYMBOLS, 16):
        own, counts = load(masses, index), load(correction.counts, index)
        expected, mild, sharp = (
            load(correction.expected, index),
            correction.mild_prior,
            correction.sharp_prior,
        )
        store(correction.mild, index, own * (counts + mild) / (expected + mild))
        store(correction.sharp, index, own * (counts + sharp) / (expected + sharp))
        store(correction.expected, index, expected * correction.decay + own)
        store(correction.counts, index, max(counts * correction.decay, _LEAST_COUNT))
    _normalise(correction.mild)
    _normalise(correction.sharp)
    share = sigmoid(correction.odds)
    for index in range(0, SYMBOLS, 16):
        mixed = (
            load(correction.mild, index) * (f32(1) - share) + load(correction.sharp, index) * share
        )
        store(masses, index, mixed)


@inline
def count(correction: Record, byte: int) -> None:
    correction.counts[byte] += f32(1)
    odds = correction.odds + log_odds(correction.sharp[byte], correction.mild[byte])
    correction.odds = lane(clamped(splat(odds)), 0)
