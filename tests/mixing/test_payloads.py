"""Trees, transforms and descriptions, sound and damaged."""

import struct

import numpy as np
import pytest
import samples
from archives import as_array
from hypothesis import given, settings
from hypothesis import strategies as st

from kraft.encoder.trees import build_tree
from kraft.errors import CorruptError, NewerFormatError
from kraft.models.mixing import codec
from kraft.models.mixing.classes import DEFAULT_CLASSES
from kraft.models.mixing.network import NO_SYMBOL
from kraft.models.mixing.recipe import Recipe
from kraft.models.mixing.transforms import Calls, Pairs
from kraft.models.mixing.tree import NIBBLES, Tree
from kraft.support.wire import Fields, varints

SEEDED = settings(deadline=None, derandomize=True)


@SEEDED
@given(st.integers(1, 256), st.floats(0, 40), st.randoms(use_true_random=True))
def test_a_tree_reaches_exactly_the_bytes_that_occur(used, skew, draw):
    counts = np.zeros(256, np.int64)
    counts[draw.sample(range(256), used)] = 1 + 2**40 / np.arange(1, used + 1) ** skew
    tree = build_tree(counts, DEFAULT_CLASSES)
    assert Tree.read(Fields(tree.to_bytes())) == tree
    assert np.array_equal(tree.tables[1][0, :256] != NO_SYMBOL, counts > 0)


def test_the_commonest_bytes_take_one_step():
    counts = np.bincount(as_array(samples.sentences(20_000)), minlength=256)
    assert set(np.argsort(counts)[-12:]) < set(build_tree(counts, DEFAULT_CLASSES).pages[0])


@SEEDED
@given(st.lists(st.sampled_from(b"\xe8\xe8\x00\xff\x48\x4c\x8b\x8d\x89\x05\x3d\x01")).map(bytes))
def test_calls_are_undone(data):
    assert Calls().undo(Calls().apply(as_array(data)), len(data)).tobytes() == data


def test_calls_to_one_target_become_equal():
    code = b"".join(b"\xe8" + struct.pack("<i", 0x030201 - at - 1) for at in range(0, 50, 5))
    assert Calls().apply(as_array(code)).tobytes() == b"\xe8\x03\x02\x01\x00" * 10


@SEEDED
@given(st.text("abc").map(str.encode))
def test_pairs_are_undone(data):
    pairs = Pairs(((0, 0x6161), (1, 0x6162)))
    joined = pairs.apply(as_array(data))
    assert b"aa" not in joined.tobytes()
    assert pairs.undo(joined, len(data)).tobytes() == data
    if data:
        with pytest.raises(CorruptError):
            pairs.undo(joined, len(data) - 1)


EMPTY_RECIPE = varints(0) + Recipe(()).to_bytes()


@pytest.mark.parametrize(
    ("payload", "error", "words"),
    [
        (varints(99), NewerFormatError, "recipe 99"),
        (varints(0, 1, 1, 3 * 200), NewerFormatError, "feature 200"),
        (EMPTY_RECIPE + NIBBLES.to_bytes() + varints(1, 9), NewerFormatError, "transform 9"),
        (varints(0, 0, 0, 0, 0, 0, 0, 1 << 40), NewerFormatError, "parameter number 40"),
        (varints(0, 49), CorruptError, "contexts is 49"),
        (varints(0) + Recipe((), slot_bits=60).to_bytes(), CorruptError, "slot bits is 60"),
        (EMPTY_RECIPE + varints(1 << 5 | 1) * 4, CorruptError, "tree"),
        (EMPTY_RECIPE + varints(0xFFFF << 5 | 16) * 3, CorruptError, "tree"),
        (EMPTY_RECIPE + NIBBLES.to_bytes() + varints(0, 101), CorruptError, "shrinkage"),
    ],
)
def test_an_absurd_description_is_refused_before_any_allocation(payload, error, words):
    with pytest.raises(error, match=words):
        codec.decoding_memory(memoryview(payload), 100)


def test_a_small_piece_cannot_ask_for_large_tables():
    recipe = Recipe((), slot_bits=25, set_bits=14, match_bits=24, recall_bits=22)
    assert codec.decoding_memory(memoryview(codec.Description(recipe).to_bytes()), 1000) < 1 << 20
