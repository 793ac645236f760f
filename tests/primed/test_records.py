"""Records decode alone, in any order and anywhere, or fail by name."""

import multiprocessing
import random
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import samples
from archives import flipped, noise
from hypothesis import example, given, settings
from hypothesis import strategies as st

import kraft
from kraft.models.primed import records, workspace

UNSEEN = samples.events(600, seed=1)


def test_records_are_far_smaller_than_with_a_dictionary(model):
    dictionary = b"".join(samples.events(300))

    def deflated(record):
        packer = zlib.compressobj(9, wbits=-15, zdict=dictionary)
        return len(packer.compress(record) + packer.flush())

    assert sum(map(len, model.compress_records(UNSEEN))) < 0.7 * sum(map(deflated, UNSEEN))


def test_each_record_stands_alone(model):
    blobs = model.compress_records(UNSEEN)
    order = random.Random(0).sample(range(len(UNSEEN)), len(UNSEEN))
    assert [model.compress_record(UNSEEN[index]) for index in order] == [blobs[i] for i in order]
    assert model.decompress_records(blobs[index] for index in order) == [UNSEEN[i] for i in order]


@settings(deadline=None, derandomize=True)
@given(st.binary(max_size=300) | st.text("{}\r\n\0 time").map(str.encode), st.booleans())
@example(b"", True)
@example(b"\r\n", True)
@example(noise(workspace.MAX_BYTES), True)
@example(noise(50_000), True)
def test_any_record_is_restored_and_grows_by_at_most_five_bytes(model, other_model, record, check):
    for each in model, other_model:
        blob = each.compress_record(record, check=check)
        assert len(blob) <= len(record) + 1 + 4 * check
        assert each.decompress_record(blob, check=check) == record


@pytest.mark.parametrize("size", [-1, 0, 1, 90_000])
def test_long_records_still_gain(model, size):
    record = b"\n".join(UNSEEN * 3)[: workspace.MAX_BYTES + size]
    blob = model.compress_record(record)
    assert len(blob) < len(record) / 5
    assert model.decompress_record(blob) == record


def test_a_record_leaves_no_trace(model):
    before = model.compress_record(UNSEEN[0])
    model.compress_records([UNSEEN[0], noise(9000), b"\xff" * 16_000], threads=1)
    assert model.compress_record(UNSEEN[0]) == before


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_line_end_that_training_never_saw_costs_under_a_byte(model, line_end):
    assert model.bits(UNSEEN[0] + line_end) < model.bits(UNSEEN[0]) + 8


def test_bits_are_those_of_the_real_code(model, other_model):
    for record in UNSEEN[:100]:
        assert -3 < len(model.compress_record(record, check=False)) - model.bits(record) / 8 < 1.01
        assert model.bits(record) < other_model.bits(record.decode())


def test_damage_is_an_error(model):
    blob = model.compress_record(UNSEEN[0])
    damaged = [flipped(blob, index, bit) for index in range(len(blob)) for bit in range(8)]
    for each in [*damaged, *(blob[:length] for length in range(len(blob))), blob + b"\0"]:
        with pytest.raises(kraft.KraftError, match="damaged"):
            model.decompress_record(each)


def test_noise_without_a_check_ends_and_harms_nothing(model):
    before = model.compress_record(UNSEEN[0])
    for seed in range(200):
        try:
            assert len(model.decompress_record(b"\x7f" + noise(9, seed), check=False)) < 17_000
        except kraft.KraftError as error:
            assert model.id in str(error)
    assert model.compress_record(UNSEEN[0]) == before


def test_the_wrong_model_is_an_error_that_names_the_record(model, other_model):
    blobs = [model.compress_record(UNSEEN[0]), other_model.compress_record(b"")]
    with pytest.raises(kraft.ModelMismatchError, match=f"record 1: .*{model.id}"):
        model.decompress_records(blobs)
    assert kraft.ModelSet([other_model, model]).decompress_records(blobs) == [UNSEEN[0], b""]


def test_mistaken_arguments_are_named(model, monkeypatch):
    with pytest.raises(TypeError, match="encode the text"):
        model.compress_records(["text"])
    with pytest.raises(TypeError, match="many records"):
        model.compress_records(b"one record")
    monkeypatch.setattr(records, "MAX_DATA", 5)
    with pytest.raises(kraft.LimitError, match="record 1"):
        model.compress_records([b"short", b"longer"])


def test_threads_share_a_model(model):
    blobs = model.compress_records(UNSEEN * 3, threads=1)
    assert model.compress_records(UNSEEN * 3, threads=3) == blobs
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.decompress_record, blobs)) == UNSEEN * 3


def test_a_model_goes_to_worker_processes(model):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(model.compress_record, UNSEEN[:9]) == model.compress_records(UNSEEN[:9])
