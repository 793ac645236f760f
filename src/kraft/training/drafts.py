"""Drafts of a recipe for records, and the small changes by which the search moves between them."""

import dataclasses
import random
from dataclasses import dataclass
from typing import Any

from kraft.encoder.recipes import TEMPLATES, Content, Template, build_recipe
from kraft.models.mixing.classes import NEWLINE, OTHER, SEPARATOR
from kraft.models.mixing.recipe import (
    MAX_CONTEXTS,
    MAX_MATCHES,
    MAX_RECALLS,
    MAX_SELECTORS,
    Recipe,
)
from kraft.support.parameters import bounds

_START_CONTEXTS = 4
_MOST = {"contexts": MAX_CONTEXTS // 2, "selectors": MAX_SELECTORS // 2, "matches": MAX_MATCHES}
_TUNED = (
    "own_rate", "own_boost", "set_rate", "set_boost", "vote_rate", "bias_rate",
    "inverse_rate_linear", "inverse_rate_start", "gate_probability", "gate_length",
)  # fmt: skip
_CHANGE_WEIGHTS = {
    "contexts": 10, "selectors": 3, "matches": 2, "factors": 4, "inverse_rate_square": 1, "other": 1
}  # fmt: skip
_SEPARATORS = b", \t;|:"
_SHUFFLES = (0.02, 0.1, 0.4, 4.0)
_INVERSE_RATE_SQUARES = (0, 4, 24, 100)


@dataclass(frozen=True)
class Draft:
    """A recipe's keys as text, and factors on the rates that `build_recipe` gives such keys."""

    contexts: tuple[str, ...]
    selectors: tuple[str, ...]
    matches: tuple[str, ...]
    gate: str
    separator: int
    shuffle: float = 0.4
    factors: tuple[tuple[str, float], ...] = ()

    def recipe(self, terminator: int, size: int) -> Recipe | None:
        """The recipe for priming on `size` bytes, or None if the format cannot hold it."""
        template = Template(
            " ".join(self.contexts), " ".join(self.selectors), " ".join(self.matches), self.gate
        )
        classes = {ord(","): OTHER, self.separator: SEPARATOR, terminator: NEWLINE}
        bits = min(max((size * 3 // 8).bit_length(), 14), 21)
        recipe = build_recipe(
            template, gate_probability=500, slot_bits=bits, classes=tuple(sorted(classes.items()))
        )
        if len(recipe.recalls) > MAX_RECALLS:
            return None
        limits = bounds(Recipe)
        numbers: dict[str, Any] = {
            name: min(max(round(getattr(recipe, name) * factor), limits[name][0]), limits[name][1])
            for name, factor in self.factors
        }
        return dataclasses.replace(recipe, **numbers)


def first_drafts(kinds: list[Content]) -> list[Draft]:
    return [
        Draft(
            tuple(TEMPLATES[kind].contexts.split()[:_START_CONTEXTS]),
            tuple(TEMPLATES[kind].selectors.split()[:2]),
            tuple(TEMPLATES[kind].matches.split()[:1]),
            TEMPLATES[kind].gate,
            ord(" " if kind == Content.LOG else ","),
        )
        for kind in kinds
    ]


def _changed_list(
    keys: tuple[str, ...], pool: list[str], most: int, rng: random.Random
) -> tuple[str, ...]:
    """Add a key, replace one, or drop one. Keys that many kinds rank high come up more often."""
    index, move = rng.randrange(len(keys)), rng.random()
    new = pool[int(len(pool) * rng.random() ** 1.5)]
    if new.split("/")[0] in {key.split("/")[0] for key in keys[:index] + keys[index + 1 :]}:
        return keys
    if move < 0.5 and len(keys) < most and new not in keys:
        return (*keys, new)
    replacement = (new,) if move < 0.9 or len(keys) == 1 else ()
    return keys[:index] + replacement + keys[index + 1 :]


def neighbour(draft: Draft, kinds: list[Content], rng: random.Random) -> Draft:
    """`draft` with one random change, which may turn out to be none."""
    (part,) = rng.choices(list(_CHANGE_WEIGHTS), list(_CHANGE_WEIGHTS.values()))
    if part in _MOST:
        lists = [getattr(TEMPLATES[kind], part).split() for kind in kinds]
        pool = [key for _, key in sorted(each for keys in lists for each in enumerate(keys))]
        keys = _changed_list(getattr(draft, part), pool, _MOST[part], rng)
        return dataclasses.replace(draft, **{part: keys})  # type: ignore[arg-type]
    if part == "factors":
        name, factors = rng.choice(_TUNED), dict(draft.factors)
        power = 0.25 if name == "inverse_rate_start" else 1
        factors[name] = factors.get(name, 1) * rng.choice((0.5, 2)) ** power
        return dataclasses.replace(draft, factors=tuple(sorted(factors.items())))
    if part == "inverse_rate_square":
        square = rng.choice(_INVERSE_RATE_SQUARES)
        contexts = tuple(f"{key.split('/')[0]}/{square}" for key in draft.contexts)
        return dataclasses.replace(draft, contexts=contexts)
    return rng.choice(
        [
            dataclasses.replace(draft, shuffle=rng.choice(_SHUFFLES)),
            dataclasses.replace(draft, separator=rng.choice(_SEPARATORS)),
            dataclasses.replace(draft, gate=TEMPLATES[rng.choice(kinds)].gate),
        ]
    )
