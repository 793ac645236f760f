"""Records under a language model: each decodes alone, whatever batch it was coded in."""

import fnmatch
import random

import pytest
from fuzzing.decoders import outcome
from fuzzing.mutations import damaged
from golden.reading import ENTRIES, model_of
from language_models import GPT2, PROSE, seeded_model

import kraft
from kraft.models.llm import records as coding

RECORDS = [
    *PROSE.splitlines(),
    b"a",
    b"~ and \xff" + PROSE[:40],
    random.Random(0).randbytes(50),
    PROSE * 2,
]


@pytest.fixture(scope="module")
def model(tiny):
    return kraft.LanguageModel(tiny)


@pytest.mark.parametrize("check", [True, False])
def test_a_record_is_the_same_alone_and_in_any_batch(model, check, monkeypatch):
    blobs = [model.compress_record(each, check=check) for each in RECORDS]
    assert [model.decompress_record(each, check=check) for each in blobs] == RECORDS
    assert all(len(x) <= len(y) + 1 + 4 * check for x, y in zip(blobs, RECORDS, strict=True))
    monkeypatch.setattr(coding, "_STREAMS", 5)
    assert model.compress_records(map(bytearray, RECORDS), check=check) == blobs
    assert model.decompress_records(blobs[::-1], check=check) == RECORDS[::-1]


def test_a_record_costs_its_bits_a_byte_and_the_check(reader):
    model = kraft.load_model(reader)
    line = PROSE.splitlines()[0]
    assert len(model.compress_record(line)) - 5 == pytest.approx(model.bits(line) / 8, abs=1.5)
    assert len(model.compress_record(line, check=False)) < len(line) / 4
    assert len(model.compress_record(PROSE * 2)) < len(kraft.compress(PROSE * 2, model=model)) - 30


def test_damage_and_another_model_are_named(model):
    blobs = model.compress_records(RECORDS[:2])
    for index, byte in enumerate(blobs[1]):
        damaged = blobs[1][:index] + bytes([byte ^ 4]) + blobs[1][index + 1 :]
        with pytest.raises(kraft.ModelMismatchError, match=r"record 1 is damaged.* seeded"):
            model.decompress_records([blobs[0], damaged])
    with pytest.raises(kraft.ModelMismatchError, match="check=True"):
        kraft.LanguageModel(seeded_model(GPT2)).decompress_record(blobs[0])


def test_what_is_no_record_is_refused(model):
    with pytest.raises(TypeError, match="encode the text first"):
        model.compress_record("text")
    with pytest.raises(TypeError, match="takes many records"):
        model.compress_records(b"one")
    with pytest.raises(kraft.LimitError, match="record 1 is over 64 MiB"):
        model.compress_records([b"a", bytes((1 << 26) + 1)])


@pytest.mark.parametrize("folder", fnmatch.filter(ENTRIES, "language-*.folder.kft"))
def test_a_mutated_code_gives_bytes_or_an_error(folder, tmp_path):
    model, draw = model_of(folder, tmp_path), random.Random(folder)
    texts = b"the tide and the tide and the tide", b"the tide and the wind " * 20
    codes, outcomes = model.compress_records(texts, check=False), set()
    for code in codes * 15:
        outcomes.add(
            outcome(lambda x: model.decompress_record(x, check=False), damaged(draw, code))
        )
    assert outcomes == {"read", "refused"}
    assert model.decompress_records(codes, check=False) == list(texts)
