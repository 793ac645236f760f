"""The format pages describe what kraft writes, and its bytes never change."""

import hashlib

import pytest
import samples
from archives import as_array, noise
from mixing import reference
from mixing.recipes import FIXED, UNUSUAL, every_feature, medley, payload

import kraft
from kraft.encoder.choice import Choice, count_bytes, describe
from kraft.encoder.levels import LEVELS
from kraft.encoder.recipes import Content
from kraft.models.mixing.presets import PRESETS
from kraft.models.mixing.tree import NIBBLES
from kraft.models.piece import Codec, Piece, no_progress
from kraft.models.primed import file
from kraft.models.primed.primed import Primed
from kraft.models.primed.workspace import Framing, Workspace


@pytest.mark.parametrize("name", FIXED)
def test_the_page_decodes_fixed_recipes(name):
    (prepare, recipe), data = FIXED[name], medley(30)
    assert reference.decode_payload(payload(*prepare(data, recipe)), len(data)) == data


@pytest.mark.parametrize(
    ("choice", "data"),
    [
        (Choice(Content.PROSE), samples.russian(400)),
        (Choice(Content.MARKUP), samples.markup(300)),
        (Choice(Content.LOG, ord(" ")), b"\n".join(samples.events(5))),
        (Choice(Content.TABLE, ord(";")), samples.table(300, separator=";")),
        (Choice(Content.DNA), samples.dna(300)),
        (Choice(Content.RECORD, 0, 23), samples.records(200)),
        (Choice(Content.X86), samples.machine_code(200)),
        (Choice(Content.RASTER, 0, 30, 2), samples.raster(600)[:200]),
    ],
    ids=lambda each: each.kind.value if isinstance(each, Choice) else "",
)
def test_the_page_decodes_the_encoders_recipes(choice, data):
    described = describe(
        as_array(data), count_bytes(as_array(data)), choice, LEVELS[9].mixing, small=False
    )
    assert reference.decode_payload(payload(*described), len(data)) == data


def test_the_presets_are_those_of_the_page():
    assert {number: recipe.to_bytes() for number, recipe in PRESETS.items()} == reference.PRESETS


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


PINNED_DATA = "cf62d0acdc05c135"
PINNED = {
    "text preset": "cd4299e5952215fc",
    "binary preset": "85a752df211201ad",
    "no inputs": "4d1b926695d15cc5",
    "default numbers": "1ce91b3a5c17ac96",
    "unusual numbers": "91b9e3404f96ac12",
    "odd samples": "77c6b6086df236bb",
    "records": "e820fb3957578223",
}
"""Archives hold such bytes. If one of these changes, old archives no longer decode."""


@pytest.mark.parametrize("name", FIXED)
def test_payloads_never_change(name):
    (prepare, recipe), data = FIXED[name], medley(3000)
    assert digest(data) == PINNED_DATA, "the samples have changed, and perhaps not the format"
    assert digest(payload(*prepare(data, recipe))) == PINNED[name]


EVENT = samples.events(1, seed=1)[0]
RECORDS = [EVENT, EVENT + b"\n", EVENT + b"\r\n", b"", EVENT + b"\n" + EVENT, noise(40)]


@pytest.fixture(scope="module")
def fixed_model():
    text = b"".join(each + b"\n" for each in samples.events(4))
    framing = Framing(ord("\n"), 60_000, usual_line_end=2)
    _, body = Primed.prime(text, every_feature(**UNUSUAL), NIBBLES, framing)
    return kraft.Model.from_bytes(file.seal(file.PRIMED_MIXING, body))


@pytest.fixture(scope="module")
def page_model(fixed_model):
    return reference.Model(fixed_model.to_bytes())


def test_the_page_decodes_short_and_stored_records(fixed_model, page_model):
    blobs = fixed_model.compress_records(RECORDS)
    assert [blob[0] < 0xFE for blob in blobs] == [True, True, True, False, True, False]
    assert [page_model.decode_record(blob, check=True) for blob in blobs] == RECORDS
    assert digest(fixed_model.to_bytes() + b"".join(blobs)) == PINNED["records"]


@pytest.mark.parametrize("long", [False, True])
def test_the_page_decodes_pieces_and_long_records(fixed_model, page_model, monkeypatch, long):
    def stored(data, _):
        return [Piece(Codec.STORED, [(0, len(data))], data.data)]

    if long:
        monkeypatch.setattr(Workspace, "encode", lambda *_, **__: None)
        monkeypatch.setattr("kraft.models.primed.primed.MAX_BYTES", 0)
    data = EVENT + b"\n"
    blob = fixed_model.compress_record(data, check=False)
    (piece,) = fixed_model._model.encode_pieces(as_array(data), 6, stored, no_progress, 1)
    assert (piece.codec, piece.payload[8] == 0xFE, blob[0] == 0xFE) == (16, long, long)
    assert page_model.decode_record(blob, check=False) == data
    assert page_model.decode_piece(piece.payload, len(data)) == data


def test_the_page_decodes_what_training_makes():
    model = kraft.train(samples.events(10), minutes=0)
    page_model = reference.Model(model.to_bytes())
    assert page_model.decode_record(model.compress_record(EVENT), check=True) == EVENT
