"""Bias correction: which exact values come more or less often than a smooth curve expects.

Tone curves leave gaps in a histogram, and colour conversions leave a lattice. Under its key, a
correction keeps a base-2 logarithm for each value, counted from an anchor, by which it tilts the
curve. Only bins that hold one value are tilted. Each logarithm is kept with the evidence for it.
"""

import numpy as np

from kraft.jit import Array, Record, f32, i64, inline, u64
from kraft.jit.lanes import Vector, load, prefetch, select, splat, store
from kraft.jit.moves import lane_numbers, total
from kraft.models.mixing.keys import KEY, hash_key, key_record
from kraft.models.mixing.network import nudge
from kraft.models.mixing.recipe import Term
from kraft.models.pixels.recipe import MAX_CORRECTIONS, Recipe
from kraft.models.pixels.vectors import clamp, exp2

CORRECTIONS = np.dtype(
    [
        *[(name, "f4", 16) for name in ("probabilities", "tilted")],
        ("keys", KEY, MAX_CORRECTIONS),
        *[(name, "i8", MAX_CORRECTIONS) for name in ("anchors", "origins", "places")],
        *[(name, "f4", MAX_CORRECTIONS) for name in ("gains", "doubts", "rates")],
        *[(name, "i8") for name in ("count", "mask", "evidence")],
    ],
    align=True,
)


def table_size(recipe: Recipe) -> int:
    return 2 * ((1 << recipe.correction_bits) + 16) * bool(recipe.corrections)


def configure(corrections: Record, recipe: Recipe) -> None:
    corrections["count"], corrections["mask"] = (
        len(recipe.corrections),
        (1 << recipe.correction_bits) - 1,
    )
    corrections["evidence"] = table_size(recipe) // 2
    for index, correction in enumerate(recipe.corrections):
        key = (
            Term(correction.feature, correction.mask),
            Term(correction.second_feature, correction.second_mask),
        )
        corrections["keys"][index], corrections["anchors"][index] = (
            key_record(key),
            correction.anchor,
        )
        corrections["gains"][index], corrections["doubts"][index] = (
            correction.gain / 256,
            correction.doubt / 16,
        )
        corrections["rates"][index] = correction.rate / 4096


@inline
def aim(corrections: Record, table: Array, features: Array, channel: int, likely: int) -> None:
    """Find where each correction keeps the value zero for the coming sample, near `likely`."""
    for index in range(corrections.count):
        anchor = corrections.anchors[index]
        hashed = hash_key(corrections.keys[index], features, index << 2 | channel)
        origin = i64(hashed >> u64(32)) - (i64(features[anchor >> 2]) >> 16 * (anchor & 3) & 0xFFFF)
        corrections.origins[index] = origin
        place = origin + likely - 8 & corrections.mask
        for offset in (0, 15, corrections.evidence, corrections.evidence + 15):
            prefetch(table, place + offset)


@inline
def tilt(corrections: Record, table: Array, masses: Vector, first: int, single: Vector) -> Vector:
    """`masses`, tilted in the lanes where `single` holds. Lane 0 stands for the value `first`."""
    logarithm = splat(f32(0))
    for index in range(corrections.count):
        place = corrections.places[index] = corrections.origins[index] + first & corrections.mask
        logarithm += load(table, place)
    masses *= exp2(select(single, clamp(logarithm, 16.0), 0.0))
    store(corrections.probabilities, 0, masses / total(masses))
    store(corrections.tilted, 0, select(single, 1.0, splat(f32(0))))
    return masses


@inline
def learn(corrections: Record, table: Array, way: int) -> None:
    """Newton's step toward the bin that was taken. The rounding keeps tiny errors out."""
    probabilities = load(corrections.probabilities, 0) + 1.0 - 1.0
    error = (select(lane_numbers() == way, 1.0, splat(f32(0))) - probabilities) * load(
        corrections.tilted, 0
    )
    news = (
        probabilities * (1.0 - probabilities) * load(corrections.tilted, 0) + error * error
    ) * 0.5
    for index in range(corrections.count):
        place = corrections.places[index]
        evidence = load(table, place + corrections.evidence) + news
        store(table, place + corrections.evidence, evidence)
        rate = (
            corrections.gains[index] / (evidence + corrections.doubts[index])
            + corrections.rates[index]
        )
        nudge(table, place, error * rate)
