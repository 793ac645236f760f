"""The engine restores what it coded under any recipe, and learns what it should."""

import dataclasses
import math
import random

import numpy as np
import pytest
import samples
from archives import as_array, noise
from hypothesis import given, settings
from hypothesis import strategies as st

from kraft.models.mixing import engine
from kraft.models.mixing.engine import Engine
from kraft.models.mixing.notation import parse_recipe
from kraft.models.mixing.recipe import ALL_BITS, FEATURE_COUNT, Context, Match, Recipe, Term
from kraft.models.mixing.tree import NIBBLES
from kraft.support.parameters import bounds
from kraft.support.wire import Fields


def length(data, recipe):
    return Engine(recipe, NIBBLES, len(data)).measure(as_array(data))


def numbers(kind):
    return {
        name: st.sampled_from([low, high]) | st.integers(low, high)
        for name, (low, high) in bounds(kind).items()
    }


def tuples(items, most):
    return st.lists(items, max_size=most).map(tuple)


MASKS = st.sampled_from([ALL_BITS, 0xFF, 0xFF00FF]) | st.integers(0, ALL_BITS)
KEYS = tuples(st.builds(Term, st.integers(0, FEATURE_COUNT - 1), MASKS), 3)
RECIPES = st.builds(
    Recipe,
    contexts=tuples(st.builds(Context, KEYS, **numbers(Context)), 48),
    selectors=tuples(KEYS, 12),
    matches=tuples(st.builds(Match, KEYS, **numbers(Match)), 4),
    recalls=tuples(KEYS, 8),
    gate=KEYS,
    classes=tuples(st.tuples(st.integers(0, 255), st.integers(0, 15)), 5),
    **numbers(Recipe),
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(RECIPES, st.sampled_from(samples.KINDS), st.binary(max_size=40))
def test_any_recipe_restores_its_data_after_being_stored(recipe, kind, extra):
    data = extra + kind(1500) + extra * 9
    code = Engine(recipe, NIBBLES, len(data)).encode(as_array(data), limit=20 * len(data))
    stored = Recipe.read(Fields(recipe.to_bytes()))
    assert stored == recipe
    assert Engine(stored, NIBBLES, len(data)).decode(code.data, len(data)).tobytes() == data


def test_a_memoryless_source_costs_close_to_its_entropy():
    weights = [8, 4, 2, 1, 1]
    data = bytes(random.Random(0).choices(b"abXY0", weights, k=100_000))
    entropy = -sum(weight / 16 * math.log2(weight / 16) for weight in weights)
    bits = 8 * length(data, parse_recipe("-/200", "", "", "-")) / len(data)
    assert 0.995 * entropy < bits < 1.02 * entropy


@pytest.mark.parametrize("gate_probability", [0, 1000])
def test_a_repeat_costs_next_to_nothing(gate_probability):
    recipe = parse_recipe(
        "-", "", "bytes:ffffffff/4", "match:ff", gate_probability=gate_probability
    )
    part = noise(20_000)
    assert length(part * 3, recipe) < length(part, recipe) + 0.01 * 2 * len(part)


def test_the_gate_skips_the_steps_of_a_repeat():
    recipe = parse_recipe("-", "", "bytes:ffffffff/4", "-", gate_probability=1000)
    model = Engine(recipe, NIBBLES, 100_000)
    model.measure(as_array(noise(1000) * 100))
    assert model.steps < 4000


@pytest.mark.parametrize(
    ("kind", "context", "stride"),
    [
        (samples.sentences, "word+word1", 1),
        (samples.markup, "tags:fff+token", 1),
        (samples.table, "[place:ffff]:ff", 1),
        (samples.records, "column:ffff", 23),
        (samples.raster, "sample:1000000ff", 300),
        (samples.machine_code, "x86:ffff", 1),
    ],
)
def test_each_feature_helps_with_what_it_is_for(kind, context, stride):
    plain = parse_recipe("bytes:ff bytes:ffff", "", "", "-", stride=stride, sample_bytes=2)
    richer = parse_recipe(f"bytes:ff bytes:ffff {context}", "", "", "-")
    richer = dataclasses.replace(richer, stride=stride, sample_bytes=2)
    assert length(kind(60_000), richer) < 0.97 * length(kind(60_000), plain)


def test_slices_change_nothing_and_report_progress(monkeypatch):
    data, recipe = as_array(samples.markup(5000)), parse_recipe("word", "-", "bytes:ffff/2", "-")
    whole, reports = Engine(recipe, NIBBLES, len(data)).encode(data), []
    monkeypatch.setattr(engine, "_SLICE", 7)
    assert np.array_equal(Engine(recipe, NIBBLES, len(data)).encode(data, reports.append), whole)
    assert (max(reports), sum(reports)) == (7, len(data))


def test_a_fork_keeps_what_was_learned_and_leaves_its_parent_alone():
    text, recipe = as_array(samples.sentences(40_000)), parse_recipe("word+word1 word", "", "", "-")
    parent = Engine(recipe, NIBBLES, 39_000)
    parent.measure(text[:39_000])
    lengths = [parent.fork(1000).measure(text[39_000:]) for _ in range(2)]
    assert lengths[0] == lengths[1] < length(text[39_000:], recipe) / 2
    with pytest.raises(ValueError, match="no room"):
        parent.measure(text[:1])
