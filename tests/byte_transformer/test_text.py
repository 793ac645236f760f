"""A learned model of text works wherever a primed one does."""

import itertools
import pickle
import threading

import numpy as np
import pytest
from archives import families, noise, pieces_of, prose
from networks import LETTERS, architecture, chain, primed_on, random_network, tiny_model

import kraft
from kraft.models.byte_transformer import predictor
from kraft.models.byte_transformer.blend import Blend
from kraft.models.piece import Codec
from kraft.models.primed.workspace import MAX_BYTES
from kraft.training.neural.building import build_model, fit_blend

RECORDS = [chain(LETTERS, 200, seed) for seed in range(5)]
ENTROPY = -(0.90625 * np.log2(0.90625) + 15 * 0.00625 * np.log2(0.00625))


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(predictor, "_TEXT_SEGMENT", predictor.SHORTEST_SEGMENT)


def test_the_blend_follows_a_network_that_knows_the_source(model):
    data = chain(LETTERS, 8000)
    assert ENTROPY * 0.9 < model.bits(data) / len(data) < ENTROPY * 1.15
    alone = primed_on(b"")[0]
    assert sum(map(model.bits, RECORDS)) < 0.5 * sum(map(alone.bits, RECORDS))


def test_fitting_silences_a_network_that_knows_nothing():
    text = prose(60_000)
    samples = [text[start : start + 200] for start in range(40_000, 60_000, 200)]
    network, (primed, body) = random_network(architecture()), primed_on(text[:40_000])
    blends = Blend.even(), fit_blend(network, primed, samples[:80])
    even, fitted = (build_model(network, each, primed, body) for each in blends)
    bits = [sum(map(each.bits, samples[80:])) for each in (fitted, primed, even)]
    assert bits[0] < 1.02 * bits[1] < bits[2]


@pytest.mark.parametrize("check", [True, False])
def test_records_of_every_form_restore_from_a_reloaded_model(model, check):
    odd = [b"", b"\n", b"A\r\n", b"A\nB", bytes(range(256)), noise(300), bytes(3000)]
    records = [*RECORDS, *odd, *(chain(LETTERS, MAX_BYTES + more) for more in (0, 1))]
    blobs = model.compress_records(records, check=check)
    assert pickle.loads(pickle.dumps(model)).decompress_records(blobs, check=check) == records
    assert [model.compress_record(each, check=check) for each in records[::-1]] == blobs[::-1]
    for record, blob in zip(records, blobs, strict=True):
        assert len(blob) - 4 * check <= min(model.bits(record) / 8 + 6, len(record) + 1)


def test_a_set_finds_the_model_of_each_record(model):
    other = tiny_model()
    blobs = [each.compress_record(RECORDS[0]) for each in (model, other)]
    assert kraft.ModelSet([other, model]).decompress_records(blobs) == [RECORDS[0]] * 2
    with pytest.raises(kraft.ModelMismatchError):
        other.decompress_record(blobs[0])


def test_an_archive_names_the_model_that_it_needs(model):
    blob = kraft.compress(RECORDS[0], model=model)
    assert families(blob) == {Codec.BYTE_TRANSFORMER}
    assert kraft.decompress(blob, model=model) == RECORDS[0]
    for other in None, tiny_model():
        with pytest.raises(kraft.ModelMismatchError, match=model.id[:8]):
            kraft.decompress(blob, model=other)


def test_segments_do_not_depend_on_threads_and_count_their_progress(model, short_segments):
    data, done = chain(LETTERS, 140_001), []
    code = model._model.primed.encode(data, sized=True, progress=done.append, threads=3)
    assert code[:2] == b"\xfe\2"
    assert (sum(done), max(done)) == (len(data), 4096)
    assert code == model._model.primed.encode(data, sized=True)
    assert model._model.primed.decode(code, len(data), threads=2) == data


def test_an_interruption_stops_every_segment(model, short_segments):
    calls = []

    def interrupt(done):
        calls.append(done)
        raise InterruptedError

    with pytest.raises(InterruptedError):
        model._model.primed.encode(chain(LETTERS, 1 << 18), progress=interrupt, threads=2)
    for thread in threading.enumerate():
        if thread.name == "kraft":
            thread.join()
    assert len(calls) <= 4


@pytest.mark.parametrize("data", [noise(200_000), prose(200_000)], ids=["noise", "prose"])
def test_long_data_that_the_network_does_not_know_only_costs_a_sample(model, data, monkeypatch):
    sizes, encode = [], model._model.primed.encode
    monkeypatch.setattr(
        model._model.primed, "encode", lambda x, **k: sizes.append(len(x)) or encode(x, **k)
    )
    assert kraft.compress(data, model=model) == kraft.compress(data)
    assert sizes == [1 << 15]


@pytest.mark.parametrize("size", [500, 20_000])
def test_explain_finds_the_surprises(model, size):
    data = chain(LETTERS, size)
    explanation = kraft.explain(data, model=model)
    assert explanation.compressed_size == len(kraft.compress(data, model=model))
    assert [piece.model for piece in explanation.pieces] == ["learned model"]
    (piece,) = pieces_of(kraft.compress(data, model=model))
    values = np.frombuffer(data, np.uint8)
    bits = model._model.primed.meter(piece.payload[4:], values, lambda _: None)[1:]
    expected = np.array(LETTERS)[values[:-1] % 16] == values[1:]
    assert bits[expected].mean() < 0.5 < 5 < bits[~expected].mean()


def test_sampling_is_seeded_and_follows_the_network(model):
    assert model.sample("@", 4, temperature=0) == "@CBMD"
    drawn = model.sample(b"@", 2000, seed=1)
    assert drawn == model.sample(b"@", 2000, seed=1) != model.sample(b"@", 2000, seed=2)

    def agreement(text):
        return np.mean([LETTERS[a % 16] == b for a, b in itertools.pairwise(text)])

    # The likely letter's logit is 4 above those of the other fifteen.
    assert agreement(drawn) == pytest.approx(1 / (1 + 15 * np.exp(-4)), abs=0.04)
    assert agreement(model.sample(b"@", 2000, seed=1, temperature=0.5)) > 0.98


def test_sampling_stops_at_the_end_of_a_record_and_refuses_nonsense(model):
    drawn = tiny_model().sample(b"a\nb", 5000, seed=0)
    assert drawn.startswith(b"a\nb") and drawn.count(b"\n") == 1 and len(drawn) < 5000
    for options in {"temperature": -1}, {"temperature": float("nan")}, {"length": -1}:
        with pytest.raises(ValueError, match="must be"):
            model.sample("@", **options)
    with pytest.raises(kraft.ModelError, match="--neural"):
        kraft.train([b"abc"] * 20, minutes=0).sample("a")
