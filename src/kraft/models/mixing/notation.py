"""A short notation for writing recipes in source code.

A key is terms joined by `+`. A term is a feature, with an optional mask in hex: `word+bytes:ff`.
A key in brackets stands for its recall, so `[bytes:ff]:ffff` is the two bytes that last followed
the current one. `-` is the empty key. Numbers after slashes fill a context's or match's fields.
"""

import re
from enum import IntEnum
from typing import Any

from kraft.models.mixing.recipe import ALL_BITS, Context, Feature, Key, Match, Recipe, Term

_TERM = re.compile(r"(?:\[(.*?)\]|(\w+))(?::(\w+))?")


def parse_recipe(
    contexts: str,
    selectors: str,
    matches: str,
    gate: str,
    features: type[IntEnum] = Feature,
    /,
    **fields: Any,
) -> Recipe:
    """A recipe from lists of keys that are separated by white space."""
    recalls: dict[Key, int] = {}

    def key(text: str) -> Key:
        return tuple(
            Term(feature(recall, name), int(mask, 16) if mask else ALL_BITS)
            for recall, name, mask in _TERM.findall(text)
        )

    def feature(recall: str, name: str) -> int:
        if name:
            return int(features[name.upper()])
        return Feature.RECALL + recalls.setdefault(key(recall), len(recalls))

    def entries(text: str) -> list[tuple[Any, ...]]:
        parts = [each.split("/") for each in text.split()]
        return [(key(first), *map(int, numbers)) for first, *numbers in parts]

    return Recipe(
        contexts=tuple(Context(*each) for each in entries(contexts)),
        selectors=tuple(key(each) for each in selectors.split()),
        matches=tuple(Match(*each) for each in entries(matches)),
        gate=key(gate),
        recalls=tuple(recalls),
        **fields,
    )
