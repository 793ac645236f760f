"""Every file that a release wrote still decodes, and such a file exists for every id."""

import io
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from golden.reading import ENTRIES, FILES, OFFLINE, decoded, decodes_rightly

import kraft
from kraft.container import blocks
from kraft.container.attributes import Attribute
from kraft.container.frames import Frame
from kraft.container.records import Kind
from kraft.models.mixing.recipe import FEATURE_COUNT, Recipe
from kraft.models.piece import Codec
from kraft.models.table import StoredPiece
from kraft.models.tensors.elements import KNOWN, Element
from kraft.support.wire import Fields


@pytest.mark.parametrize("name", OFFLINE)
def test_it_decodes(name):
    assert decodes_rightly(name)


def test_the_manifest_lists_every_file():
    assert {path.name for path in FILES.iterdir()} == set(ENTRIES)


@pytest.mark.parametrize("name", [name for name in ENTRIES if name.endswith(".npy.kft")])
def test_an_array_comes_back_as_one(name):
    ours = kraft.decompress_array((FILES / name).read_bytes())
    numpys = np.load(io.BytesIO(decoded(name)))
    assert (ours.dtype, ours.strides, ours.tobytes()) == (
        numpys.dtype,
        numpys.strides,
        numpys.tobytes(),
    )


@pytest.mark.parametrize("name", ["container-copies.kft", "container-frames.kft"])
def test_its_indexes_lead_to_its_end(name):
    with kraft.open(FILES / name) as file:
        file.seek(-20, io.SEEK_END)
        assert file.read() == decoded(name)[-20:]


@pytest.fixture
def ids(monkeypatch):
    """For each kind of id that a decoder reads: those it knows, and those it has met."""
    known, met = defaultdict(set), defaultdict(set)

    def watch(owner, function, note):
        original = getattr(owner, function)

        def spy(*arguments):
            result = original(*arguments)
            kind, all_ids, found = note(result, *arguments)
            known[kind].update(all_ids)
            met[kind].update(found)
            return result

        monkeypatch.setattr(owner, function, spy)

    def features(recipe, _, count=FEATURE_COUNT):
        used = [term.feature for key in recipe.all_keys() for term in key]
        return f"feature of {count}", range(count), used

    watch(Fields, "choice", lambda value, _, name, values: (name, values, [value]))
    watch(Frame, "accept", lambda _, __, record: ("record", Kind, [record.head.kind]))
    watch(blocks, "read_attributes", lambda found, _: ("attribute", Attribute, found))
    watch(StoredPiece, "decode", lambda _, piece, *__: ("family", Codec, [piece.codec]))
    watch(Element, "read", lambda element, _: ("element", KNOWN, [element]))
    watch(Recipe, "read", features)
    return known, met


def test_every_id_has_a_golden_file(ids):
    for name in OFFLINE:
        decoded(name)
    known, met = ids
    assert {kind: known[kind] - met[kind] for kind in known if known[kind] - met[kind]} == {}
    source = "".join(x.read_text("utf-8") for x in Path(kraft.__file__).parent.rglob("*.py"))
    assert set(re.findall(r'\.choice\(\s*"(.*?)"', source)) <= set(known)


def test_flush_to_zero_changes_nothing():
    torch = pytest.importorskip("torch")
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush to zero")
    try:
        assert [name for name in OFFLINE if not decodes_rightly(name)] == []
    finally:
        torch.set_flush_denormal(False)
