"""What each level means. None of this is part of the format."""

import math
from typing import NamedTuple

MIB = 1 << 20


class MixingEffort(NamedTuple):
    """How much of a content's list of keys a recipe takes, and how large its tables are."""

    contexts: int
    selectors: int
    matches: int
    slot_bits: int
    gate_probability: int
    gate_length: int
    updates_per_slot: int = 8
    """Most contexts come again or are not worth keeping, and a smaller table is a faster one."""
    fastest_keys: bool = False
    """Whether to take the keys that are best when there are very few."""
    binary_tree: bool = False
    """Whether binary data gets a symbol tree too, which is a quarter faster and 3% larger."""


_MIXING = {
    1: MixingEffort(3, 1, 1, 18, 12000, 4, 96, fastest_keys=True, binary_tree=True),
    2: MixingEffort(3, 1, 1, 19, 6000, 4, binary_tree=True),
    3: MixingEffort(4, 1, 1, 20, 4000, 8),
    4: MixingEffort(4, 2, 1, 21, 3000, 8),
    5: MixingEffort(5, 1, 1, 22, 2500, 8),
    6: MixingEffort(5, 2, 1, 22, 2000, 8),
    7: MixingEffort(8, 3, 2, 23, 700, 8),
    8: MixingEffort(13, 4, 2, 23, 400, 8),
    9: MixingEffort(24, 6, 3, 24, 200, 8),
}


class Level(NamedTuple):
    mixing: MixingEffort
    effort: int
    """From 1 to 9, for the models of tensors and arrays, and for outside models."""
    pixel_effort: int
    """From 0 to 2: which of the pixel model's three sets of presets."""
    block_size: int = 16 * MIB
    window: int = 64 * MIB
    """How far back LZ77 matches reach."""
    unpacks: bool = True
    """Whether packed data, such as deflate streams and PNG files, is opened."""
    trial: MixingEffort | None = None
    """For the trials that pick a recipe, if that is not `mixing`."""
    trial_share: int = 20
    """The trials code one part in so many."""
    near_noise_gap: float = 150
    """Near-noise is mixed if its matches are closer than this, since xz then beats fixed tables."""
    retries_typed: bool = True
    """Whether an array that repeats is also tried as plain bytes."""
    models_headers: bool = False
    """Whether the few plain bytes among tensors are worth the time that a model takes to start."""


_THOROUGH = Level(
    _MIXING[9],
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
    1: Level(_MIXING[1], 1, 0, unpacks=False, near_noise_gap=0, retries_typed=False),
    2: Level(_MIXING[2], 2, 0),
    3: Level(_MIXING[3], 3, 0),
    4: Level(_MIXING[4], 4, 1),
    5: Level(_MIXING[5], 5, 1),
    6: Level(_MIXING[6], 6, 1),
    7: _THOROUGH._replace(mixing=_MIXING[7], effort=7),
    8: _THOROUGH._replace(mixing=_MIXING[8], effort=8),
    9: _THOROUGH,
}
