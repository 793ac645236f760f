"""Recipes with a one-byte id. Their numbers and values are part of the format.

A better recipe gets the next number or travels inline, and `preset_for` then picks it.
"""

import dataclasses
import functools
from enum import IntEnum
from typing import Any

from kraft.models.mixing.recipe import ALL_BITS, Context, Key, Term
from kraft.models.mixing.recipe import Recipe as Mixer
from kraft.models.pixels.recipe import ChoiceFeature, Correction, Predictor, Recipe, SampleFeature
from kraft.support.wire import Fields, varints

_INLINE = 0


class ImageKind(IntEnum):
    PHOTO = 0
    MIXED = 1
    """Photos with flat or repeated parts."""
    DRAWN = 2


def _keys(features: type[IntEnum], text: str) -> tuple[Key, ...]:
    """Keys are parted by spaces and terms by `+`. A term is `feature` or `feature:mask`."""

    def term(name: str, mask: str = "") -> Term:
        return Term(features[name.upper()], int(mask, 16) if mask else ALL_BITS)

    return tuple(
        tuple(term(*each.split(":")) for each in key.split("+") if each != "-")
        for key in text.split()
    )


def _mixer(
    features: type[IntEnum], contexts: str, selectors: str, inverse_rate_square: int, **rates: Any
) -> Mixer:
    shared: dict[str, Any] = {
        "set_bits": 10,
        "set_settling": 15,
        "vote_rate": 128,
        "bias_rate": 127,
        "inverse_rate_start": 20,
        "inverse_rate_linear": 10,
    }
    keyed = tuple(Context(key, inverse_rate_square) for key in _keys(features, contexts))
    return Mixer(keyed, _keys(features, selectors), **shared | rates)


def _corrections(text: str) -> tuple[Correction, ...]:
    """Each is a key, then maybe `/`, the anchor's feature, `/` and the anchor's place in it."""

    def correction(key: str, feature: str = "centre", place: str = "3") -> Correction:
        terms = [number for term in _keys(SampleFeature, key)[0] for number in term]
        return dataclasses.replace(
            Correction(*terms), anchor=4 * SampleFeature[feature.upper()] + int(place)
        )

    return tuple(correction(*each.split("/")) for each in text.split())


def _curves(contexts: str, selectors: str) -> Mixer:
    return _mixer(
        SampleFeature,
        contexts,
        selectors,
        200,
        slot_bits=20 if contexts else 8,
        start_weight=0,
        own_rate=110,
        own_boost=180,
        set_rate=10,
        set_boost=40,
    )


def _hasty(features: type[IntEnum], start_weight: int, contexts: str, selectors: str) -> Mixer:
    rates = {"own_rate": 100, "own_boost": 200, "set_rate": 80, "set_boost": 170}
    return _mixer(
        features, contexts, selectors, 8, slot_bits=19, start_weight=start_weight, **rates
    )


_values = functools.partial(_hasty, SampleFeature, 16)
_choices = functools.partial(_hasty, ChoiceFeature, 26)


def _family(photo: Recipe, drawn: Recipe) -> list[Recipe]:
    return [photo, dataclasses.replace(photo, choices=drawn.choices, orders=drawn.orders), drawn]


_BASE = Recipe(
    (Predictor(vectors=2, span=8, iterations=2),),
    _curves("", ""),
    _choices("", ""),
    units=0,
    watched=1,
)
_CORRECTIONS = _corrections(
    "- known:ffff000000000000/known/0 known place:1/trends/0 place:100000000/trends/1"
)
_TILTED: dict[str, Any] = {
    "corrections": _CORRECTIONS,
    "light_weight": 70,
    "correction_weight": 140,
}
_DRAWN = dataclasses.replace(
    _BASE,
    predictors=(Predictor(vectors=1, span=8, iterations=2),),
    samples=_values("- known known:ffff+up trends:ffff", ""),
    choices=_choices("texture:ffffff+history:f ranks:fffffffff0000+confidence:ff", "ranks:ff000f"),
    orders=(2, 5, 20),
    absolute=1,
    light_weight=40,
    heavy_weight=40,
    gate_probability=1500,
    least_order=1,
)
_FAST = _family(_BASE, _DRAWN)
_USUAL = _family(
    dataclasses.replace(
        _BASE, predictors=(Predictor(vectors=2, span=4, iterations=2),), units=1, **_TILTED
    ),
    dataclasses.replace(
        _DRAWN,
        samples=_values(
            "- known known:ffff+left known:ffff+up trends:ffff trends:ffff0000", "shape:70 -"
        ),
        choices=_choices(
            "ranks:fffffff+texture:ff texture:ffffff+history:f ranks:fffffffff0000+confidence:ff"
            " order0 history:f00ff00ff+ranks:ffff left+ranks:ff0000fff0",
            "ranks:ff000f confidence:ffff0000 history:f000f",
        ),
        orders=(2, 4, 10, 30),
        units=1,
        gate_probability=600,
    ),
)
_BEST = _family(
    dataclasses.replace(
        _BASE,
        predictors=(
            Predictor(vectors=4, span=8, iterations=4, fading=20),
            Predictor(vectors=2, span=4, iterations=3),
            Predictor(vectors=1, span=2, iterations=3, fading=260),
        ),
        samples=_curves(
            "offsets:ffffffff centre+shape:70 centre+known+shape:60", "shape:78 shape:ffff0000"
        ),
        units=4,
        **_TILTED,
    ),
    dataclasses.replace(
        _DRAWN,
        predictors=(Predictor(vectors=2, span=4, iterations=3),),
        samples=_values(
            "- known known:ffff+left known:ffff+up known+left known+up"
            " near:ffffffff+known:ffff trends:ffff trends:ffff0000 trends:ffff000000000000",
            "shape:70 -",
        ),
        choices=_choices(
            "ranks:fffffff+texture:ff texture:ffffff+history:f ranks:fffffffff0000+confidence:ff"
            " order0 order1 history:f00ff00ff+ranks:ffff left+ranks:ff0000fff0 texture+ranks:f",
            "ranks:ff000f confidence:ffff0000 history:f000f",
        ),
        corrections=_CORRECTIONS,
        correction_weight=40,
        orders=(2, 4, 6, 12, 24, 48),
        units=2,
        gate_probability=100,
        least_order=2,
        table_bits=20,
    ),
)

PRESETS = dict(enumerate([*_FAST, *_USUAL, *_BEST], _INLINE + 1))


def preset_for(kind: ImageKind, effort: int) -> int:
    """`effort` is 0 for the fast presets, 1 for the usual and 2 for the best."""
    return _INLINE + 1 + effort * len(ImageKind) + kind


def write_recipe(recipe: Recipe) -> bytes:
    numbers = (number for number, preset in PRESETS.items() if preset == recipe)
    number = next(numbers, _INLINE)
    return varints(number) + (recipe.to_bytes() if number == _INLINE else b"")


def read_recipe(fields: Fields) -> Recipe:
    number = fields.choice("pixel recipe", [_INLINE, *PRESETS])
    return Recipe.read(fields) if number == _INLINE else PRESETS[number]
