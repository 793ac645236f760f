"""Presets, defaults and bounds are those of the format's pages.

Small files cannot show all of them: a table's size, for one, matters only to large data.
"""

import dataclasses
import re
from pathlib import Path

import pytest

from kraft.models.byte_transformer.blend import Rates
from kraft.models.llm.tuning import Tuning
from kraft.models.mixing import presets as mixing_presets
from kraft.models.mixing import recipe as mixing
from kraft.models.pixels import presets as pixel_presets
from kraft.models.pixels import recipe as pixels
from kraft.support.parameters import bounds
from kraft.transforms.deflate import settings as deflate


def page(name):
    return (Path(__file__).parents[2] / f"docs/format/{name}.md").read_text("utf-8")


def table(name, heading):
    """The cells of the table whose first row starts with `heading`."""
    rows = page(name).partition(f"\n| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in row.strip("|").split("|")] for row in rows]


def number(cell):
    power = re.fullmatch(r"2\^(\d+) . 1", cell)
    return 2 ** int(power[1]) - 1 if power else 2654435761 if cell == "K" else int(cell)


@pytest.mark.parametrize(
    ("name", "owners"),
    [
        ("mixing", [mixing.Context, mixing.Match, mixing.Recipe]),
        ("pixels", [pixels.Predictor, pixels.Habit, pixels.Recipe]),
    ],
)
def test_the_numbers_of_recipes(name, owners):
    listed = [(x, y, *map(number, rest)) for x, y, *rest in table(name, "owner | number")]
    assert listed == [
        (owner.__name__.lower(), field, getattr(owner, field), *limits)
        for owner in owners
        for field, limits in bounds(owner).items()
    ]


@pytest.mark.parametrize(
    ("name", "presets"), [("mixing", mixing_presets.PRESETS), ("pixels", pixel_presets.PRESETS)]
)
def test_the_presets(name, presets):
    listed = re.findall(r"\*\*(\d+)\*\*.*\n\n((?:    .*\n)+)", page(name))
    stored = {str(number): recipe.to_bytes() for number, recipe in presets.items()}
    assert {number: bytes.fromhex(text) for number, text in listed} == stored


def test_the_matcher():
    limits = [(name, (number(low), number(high))) for name, low, high in table("deflate", "number")]
    assert limits == list(bounds(deflate.Settings).items())
    listed = [(*map(number, row[2:]), 16383) for row in table("deflate", "preset")]
    assert listed == [dataclasses.astuple(each) for each in deflate.PRESETS]


def test_the_blend():
    listed = [(name, *map(number, rest)) for name, *rest in table("byte-transformer", "number")]
    assert listed == [(name, getattr(Rates, name), *x) for name, x in bounds(Rates).items()]


def test_the_tuning():
    text = page("llm").partition("with their defaults")[2].partition("\n\n")[0]
    listed = [(name, int(value)) for name, value in re.findall(r"`(\w+)`\s+(\d+)", text)]
    assert listed == list(dataclasses.asdict(Tuning()).items())
