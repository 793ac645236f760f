"""Presets, defaults and bounds are those of the format's pages.

Small files cannot show all of them: a table's size, for one, matters only to large data.
"""

import dataclasses
import re
from pathlib import Path

import pytest

from kraft.models.byte_transformer.blend import Rates
from kraft.models.llm.header import Tuning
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
    return [[cell.strip(" `") for cell in row.strip("|").split("|")] for row in rows]


def numbers(cells):
    """The cells that hold a number. Those that explain it are free to change."""
    named = {"K": "2654435761"} | {f"2^{bits} \u2212 1": str(2**bits - 1) for bits in range(65)}
    return [int(each) for cell in cells if re.fullmatch(r"-?\d+", each := named.get(cell, cell))]


@pytest.mark.parametrize(
    ("name", "owners"),
    [
        ("mixing", [mixing.Context, mixing.Match, mixing.Recipe]),
        ("pixels", [pixels.Predictor, pixels.Correction, pixels.Recipe]),
    ],
)
def test_the_numbers_of_recipes(name, owners):
    listed = [(x, y, *numbers(rest)) for x, y, *rest in table(name, "owner | number")]
    assert listed == [
        (owner.__name__.lower(), field, getattr(owner, field), *limits)
        for owner in owners
        for field, limits in bounds(owner).items()
    ]


@pytest.mark.parametrize(
    ("name", "presets"), [("mixing", mixing_presets.PRESETS), ("pixels", pixel_presets.PRESETS)]
)
def test_the_presets(name, presets):
    blocks = re.findall(r"(?:^    [0-9A-Fa-f ]+\n)+", page(name), re.MULTILINE)
    assert [bytes.fromhex(each) for each in blocks] == [x.to_bytes() for x in presets.values()]


def test_the_matcher():
    limits = [(name, tuple(numbers(rest))) for name, *rest in table("deflate", "number")]
    assert limits == list(bounds(deflate.Settings).items())
    listed = [(*numbers(row[2:]), 16383) for row in table("deflate", "preset")]
    assert listed == [dataclasses.astuple(each) for each in deflate.PRESETS]


@pytest.mark.parametrize(("name", "owner"), [("byte-transformer", Rates), ("llm", Tuning)])
def test_the_numbers_of_a_transformers_mixer(name, owner):
    listed = [(field, *numbers(rest)) for field, *rest in table(name, "number | default")]
    assert listed == [(field, getattr(owner, field), *x) for field, x in bounds(owner).items()]
