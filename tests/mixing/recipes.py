"""Recipes that use all of the engine, and data that gives each part something to do."""

import samples
from archives import as_array, noise

from kraft.models.mixing.codec import Description
from kraft.models.mixing.engine import Engine
from kraft.models.mixing.presets import PRESETS
from kraft.models.mixing.recipe import ALL_BITS, FEATURE_COUNT, Context, Match, Recipe, Term
from kraft.models.mixing.transforms import Calls, Pairs
from kraft.models.mixing.tree import Tree


def payload(transformed, description):
    engine = Engine(description.recipe, description.tree, len(transformed))
    code = engine.encode(transformed, limit=20 * len(transformed))
    return description.to_bytes() + code.tobytes()


def medley(size):
    """Something for every feature, then a repeat with a change in it, for matches and the gate."""
    parts = [kind(size) for kind in samples.KINDS]
    parts += [b'<a><b x="1,2"/>Up</a>\x48\x8b\x05\1\2\3\0\xe8\xf0\xff\xff\xff', noise(size)]
    repeat = samples.sentences(3 * size, seed=1)
    return b"".join([*parts, repeat, repeat, repeat.replace(b"e", b"E", 3)])


def every_feature(**numbers):
    def key(*terms):
        return tuple(Term(*term) for term in terms)

    return Recipe(
        contexts=tuple(
            Context(key((each, 0xF3 << each)), inverse_rate_square=each) for each in range(0, 32, 4)
        ),
        # A wrong bit in any feature picks another set, and so shows at once.
        selectors=tuple(
            key(*((each, ALL_BITS) for each in range(FEATURE_COUNT)[first::11]))
            for first in range(11)
        ),
        matches=tuple(Match(key((0, 256**n - 1)), shortest=n, settled=4 * n) for n in (3, 1, 2, 6)),
        recalls=tuple(key((each, 0xFF), (22, 0xFF00)) for each in (0, 3, 9, 23, 24, 31, 16, 2)),
        gate=key((22, 0x03)),
        classes=((ord("t"), 7), (ord("A"), 4), (ord("t"), 10)),
        **numbers,
    )


# fmt: off
UNUSUAL = {
    "gate_length": 2, "gate_probability": 30_000, "stride": 23, "sample_bytes": 2, "slot_bits": 8,
    "set_bits": 3, "match_bits": 8, "recall_bits": 8, "start_weight": 31, "guess_logit": 5,
    "own_rate": 91, "own_boost": 777, "vote_rate": 45, "set_rate": 13, "set_boost": 99,
    "set_settling": 7, "bias_rate": 51, "inverse_rate_start": 17, "inverse_rate_linear": 23,
}
# fmt: on


def plain(data, recipe):
    return as_array(data), Description(recipe)


def with_tree_and_transforms(data, recipe):
    moved = Calls().apply(as_array(data))
    unused = sorted(set(range(256)) - set(moved.tolist()))
    pairs = Pairs(tuple(zip(unused, (0xD0B0, 0x2E0A, 0x0000), strict=False)))
    transformed, transforms = pairs.apply(moved), (Calls(), pairs)
    used = sorted(set(transformed.tolist()) - {ord("e")})
    leaves = [tuple(used[start::20]) for start in range(20)]
    top = (ord("e"), 257, 258), tuple(range(259, 268)), tuple(range(268, 279))
    tree = Tree((*top, *leaves))
    return transformed, Description(recipe, tree, transforms, len(data) - len(transformed))


FIXED = {
    "text preset": (plain, PRESETS[1]),
    "binary preset": (plain, PRESETS[2]),
    "no inputs": (plain, Recipe((), selectors=((),))),
    "default numbers": (plain, every_feature()),
    "unusual numbers": (with_tree_and_transforms, every_feature(**UNUSUAL)),
    "odd samples": (plain, every_feature(stride=2, sample_bytes=3, gate_probability=65535)),
}
