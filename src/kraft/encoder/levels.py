"""What each level means. None of this is part of the format."""

import math
from typing import Any, NamedTuple

MIB = 1 << 20


class MixingEffort(NamedTuple):
    """How much of a content's list of keys a recipe takes, and how large its tables are."""

    contexts: int
    selectors: int
    matches: int
    slot_bits: int
    gate_probability: int
    updates_per_slot: int
    """Most contexts come again or are not worth keeping, and a smaller table is a faster one."""
    quick: bool = False
    """Whether a few percent are given for tables that fit the cache, and for fewer steps."""
    fastest_keys: bool = False
    """Whether to take the keys that are best when there are very few."""


_MIXING = {
    3: MixingEffort(3, 1, 1, 18, 28000, 24, quick=True, fastest_keys=True),
    4: MixingEffort(3, 1, 1, 19, 20000, 24, quick=True),
    5: MixingEffort(4, 1, 1, 20, 10000, 24, quick=True),
    6: MixingEffort(5, 2, 1, 22, 4000, 16, quick=True),
    7: MixingEffort(8, 2, 2, 23, 1200, 12),
    8: MixingEffort(16, 4, 2, 23, 400, 8),
    9: MixingEffort(40, 7, 4, 24, 200, 8),
}


class ColumnEffort(NamedTuple):
    """How hard the plans of a table's columns are searched for, and how slow they may be."""

    candidates: int
    """How many columns are screened as each column's parents."""
    finalists: int
    """How many of those get a trial."""
    sample_share: int
    least_sample: int
    """A trial takes one in so many of a column's cells, and from the least to 16 times that."""
    least_bits: int
    """A column of fewer bits is left as it is."""
    selects: bool = False
    """Whether selectors and adaptation rates are searched for, which takes long samples."""
    symbol_bits: float = 0
    """What the time to decode a symbol is worth. Static tables take less."""
    dictionary_repeats: float = math.inf
    """A field whose cells come so many times each gets a dictionary, which is faster."""
    contexts: int = 0
    """Of the mixing network, if columns may use it."""
    mixed_bits: float = 0
    """What the time to mix a symbol is worth."""
    sure: float = 1
    """Up to this share of the likely size as plain bytes, those are not tried."""
    sure_by_sample: float = 0
    """The same, of what a sample alone suggests."""
    margin: float = 0.99
    """Plain bytes are taken below this share of the columns' size. The faster wins a near tie."""
    least_share: float = 0
    """Tables that make up less of a block are not worth their time."""
    slot_bits: int = 16
    longest: int = 8 * MIB
    """The most text in one table, which bounds its memory."""


_BESIDE_ZSTD: dict[str, Any] = {
    "dictionary_repeats": 8,
    "sure": 0.85,
    "sure_by_sample": 0.62,
    "margin": 1.05,
    "least_share": 0.06,
}
_COLUMNS = {
    1: ColumnEffort(8, 1, 256, 40, 1500, symbol_bits=0.8, **_BESIDE_ZSTD),
    2: ColumnEffort(24, 2, 12, 384, 120, selects=True, symbol_bits=0.35, **_BESIDE_ZSTD),
    3: ColumnEffort(16, 1, 48, 96, 200, dictionary_repeats=32),
    6: ColumnEffort(12, 1, 40, 64, 300, dictionary_repeats=32, contexts=6, mixed_bits=0.15),
    7: ColumnEffort(
        32, 3, 8, 512, 40, selects=True, contexts=12, mixed_bits=0.01, longest=16 * MIB
    ),
    9: ColumnEffort(
        64, 4, 4, 1024, 24, selects=True, contexts=22, sure=0.9, slot_bits=18, longest=16 * MIB
    ),
}


class Level(NamedTuple):
    mixing: MixingEffort
    columns: ColumnEffort
    effort: int
    """From 1 to 9, for the models of tensors and arrays, and for outside models."""
    pixel_effort: int
    """From 0 to 2: which of the pixel model's three sets of presets. With -1, none."""
    zstd: int = 0
    """The level of Zstandard that takes the place of mixing, if any."""
    block_size: int = 16 * MIB
    window: int = 64 * MIB
    """How far back LZ77 matches reach."""
    short_matches: bool = True
    """Whether short repeats in noise become matches. Slow zstd finds better ones itself."""
    unpacks: bool = True
    """Whether packed data, such as deflate streams and PNG files, is opened."""
    trial: MixingEffort | None = None
    """For the trials that pick a recipe, if that is not `mixing`."""
    trial_share: int = 20
    """The trials code one part in so many."""
    rival: int = 0
    """A level at which plain bytes are coded too, so that this one is never the larger."""
    near_noise_gap: float = 150
    """Near-noise is mixed if its matches are closer than this, since xz then beats fixed tables."""
    models_headers: bool = False
    """Whether the few plain bytes among tensors are worth the time that a model takes to start."""


_THOROUGH = Level(
    _MIXING[9],
    _COLUMNS[9],
    effort=9,
    pixel_effort=2,
    block_size=32 * MIB,
    window=256 * MIB,
    trial=_MIXING[6],
    trial_share=4,
    near_noise_gap=math.inf,
    models_headers=True,
)

LEVELS = {
    1: Level(_MIXING[3], _COLUMNS[1], 1, -1, zstd=9, unpacks=False),
    2: Level(_MIXING[3], _COLUMNS[2], 2, -1, zstd=19, short_matches=False, unpacks=False),
    3: Level(_MIXING[3], _COLUMNS[3], 3, 0, near_noise_gap=0),
    4: Level(_MIXING[4], _COLUMNS[3], 4, 1),
    5: Level(_MIXING[5], _COLUMNS[6], 5, 1),
    6: Level(_MIXING[6], _COLUMNS[6], 6, 1),
    7: _THOROUGH._replace(mixing=_MIXING[7], columns=_COLUMNS[7], effort=7),
    8: _THOROUGH._replace(mixing=_MIXING[8], columns=_COLUMNS[7], effort=8),
    9: _THOROUGH._replace(rival=6),
}
