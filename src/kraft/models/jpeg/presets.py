"""The recipes that the encoder picks from. They travel in the piece, so they are free to change."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from kraft.models.jpeg.recipe import Feature, Recipe
from kraft.models.jpeg.strips import Strip
from kraft.models.mixing.recipe import ALL_BITS, Context, Key, Term
from kraft.models.mixing.recipe import Recipe as Mixer

_SAMPLE, _LEADING = 4096, 16


def _key(**masks: int) -> Key:
    return tuple(Term(Feature[name.upper()], mask) for name, mask in masks.items())


_REPEATS = Context(_key(history=ALL_BITS), 12)
_GAPS = Context(_key(place=0xFF, shape=0x30), 12)
_USUAL = Mixer(
    (),
    (_key(shape=0x0C_3000, place=0x0100_0000_FE00),),
    slot_bits=8,
    set_bits=12,
    start_weight=0,
    own_rate=130,
    own_boost=720,
    vote_rate=16,
    set_rate=150,
    set_boost=512,
    set_settling=4,
    bias_rate=64,
)
_BEST = dataclasses.replace(
    _USUAL,
    contexts=(_REPEATS, _GAPS, Context(_key(inside=0xFFFF, place=0xFF), 12)),
    selectors=(
        _key(shape=0x0E_0000, place=0x01_0000_0000),
        _key(shape=0x3C00, place=0x0100_0000_FF00),
        _key(place=0xFF),
        _key(inside_sizes=0x30_3030),
    ),
    slot_bits=19,
    own_rate=30,
    own_boost=60,
    set_rate=40,
    set_boost=150,
)


def _useful_contexts(strip: Strip) -> Iterator[Context]:
    """Each takes an eighth more time, and a photo straight from a camera has no use for them."""
    lengths = strip.lengths[: strip.header.block_counts[0]]
    starts = (lengths.cumsum(dtype=np.int32) - lengths)[lengths >= _LEADING]
    starts = starts[max(len(starts) - _SAMPLE, 0) // 2 :][:_SAMPLE]
    blocks = strip.values[starts[:, None] + np.arange(1, _LEADING)]
    hashes = np.sort(blocks @ 17 ** np.arange(_LEADING - 1))
    if (np.diff(hashes) == 0).sum() > len(blocks) / 8:  # As in a screenshot.
        yield _REPEATS
    counts = np.array([np.bincount(x, minlength=17)[1:16] for x in abs(blocks.T.clip(-16, 16))])
    rises = np.diff(counts) - 3 * np.sqrt(counts[:, 1:])
    if rises.clip(0).sum() > blocks.size / 50:  # As when it was once quantised more coarsely.
        yield _GAPS


def recipe_for(strips: list[Strip], *, best: bool) -> Recipe:
    if best:
        return Recipe(_BEST, fit_period=1, units=3)
    contexts = tuple(_useful_contexts(max(strips, key=lambda each: len(each.values))))
    return Recipe(dataclasses.replace(_USUAL, contexts=contexts, slot_bits=17 if contexts else 8))
