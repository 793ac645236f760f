"""Correct the network by the habits of one stream, which reach further back than it sees.

Each byte's mass is scaled by how often the byte came over how often the network expected it. Most
streams want that only mildly. An image whose contrast was stretched lacks most values, and wants
it sharply. The two corrections are mixed by how well each has done.
"""

import numpy as np

from kraft.jit import Array, Record, f32, inline, outline
from kraft.jit.lanes import load, splat, store
from kraft.jit.moves import lane, total
from kraft.jit.products import greatest
from kraft.models.byte_transformer.arithmetic import exp2
from kraft.models.byte_transformer.logits import chance_of, clamped, log_odds
from kraft.models.byte_transformer.network import SYMBOLS
from kraft.models.llm.constants import LOG2_E

_LEAST_COUNT = 2.0**-40

HABITS = np.dtype(
    [
        *[(name, "f4", SYMBOLS) for name in ("counts", "expected", "mild", "sharp")],
        *[(name, "f4") for name in ("mild_prior", "sharp_prior", "doubt", "fading", "odds")],
    ]
)


@inline
def forget(habits: Record) -> None:
    for index in range(0, SYMBOLS, 16):
        store(habits.counts, index, splat(f32(0)))
        store(habits.expected, index, splat(f32(0)))
    habits.odds = -habits.doubt


@outline
def _normalise(masses: Array) -> None:
    sums = splat(f32(0))
    for index in range(0, SYMBOLS, 16):
        sums += load(masses, index)
    scale = f32(1) / total(sums)
    for index in range(0, SYMBOLS, 16):
        store(masses, index, load(masses, index) * scale)


@inline
def weigh_bytes(habits: Record, logits: Array, masses: Array) -> None:
    """Give each byte its mass, and count what the network expects."""
    best = load(logits, 0)
    for index in range(16, SYMBOLS, 16):
        best = max(best, load(logits, index))
    top = greatest(best)
    for index in range(0, SYMBOLS, 16):
        store(masses, index, exp2((load(logits, index) - top) * LOG2_E))
    _normalise(masses)
    for index in range(0, SYMBOLS, 16):
        own, counts = load(masses, index), load(habits.counts, index)
        expected, mild, sharp = load(habits.expected, index), habits.mild_prior, habits.sharp_prior
        store(habits.mild, index, own * (counts + mild) / (expected + mild))
        store(habits.sharp, index, own * (counts + sharp) / (expected + sharp))
        store(habits.expected, index, expected * habits.fading + own)
        store(habits.counts, index, max(counts * habits.fading, _LEAST_COUNT))
    _normalise(habits.mild)
    _normalise(habits.sharp)
    share = chance_of(habits.odds)
    for index in range(0, SYMBOLS, 16):
        mixed = load(habits.mild, index) * (f32(1) - share) + load(habits.sharp, index) * share
        store(masses, index, mixed)


@inline
def count(habits: Record, byte: int) -> None:
    habits.counts[byte] += f32(1)
    odds = habits.odds + log_odds(habits.sharp[byte], habits.mild[byte])
    habits.odds = lane(clamped(splat(odds)), 0)
