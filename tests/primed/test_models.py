"""Training, model files, and models for ordinary data."""

import io
import os
import random
import tracemalloc

import numpy as np
import pytest
import samples
from archives import flipped, noise

import kraft
from kraft.models.mixing.recipe import Recipe
from kraft.models.mixing.tree import Tree
from kraft.models.primed import file

UNSEEN = samples.events(6000, seed=1)


@pytest.mark.parametrize("count", [0, 1, 6])
def test_too_few_samples_get_a_clear_message(count):
    with pytest.raises(kraft.KraftError, match=f"at least 10 samples and got {count}"):
        kraft.train(UNSEEN[:count])


def test_one_large_sample_is_cut_into_parts():
    assert kraft.train([bytes(11 << 14)], minutes=0).report.samples == 11


@pytest.mark.parametrize("sample", [b"", b"\n", "text", noise(300_000), bytes(range(256))], ids=len)
def test_odd_samples_make_a_working_model(sample):
    model = kraft.Model.from_bytes(kraft.train([sample] * 10, minutes=0).to_bytes())
    assert model.decompress_records(model.compress_records(UNSEEN[:3])) == UNSEEN[:3]


def test_samples_may_be_strided_rows_but_not_paths(tmp_path):
    rows = np.arange(400, dtype=np.float32).reshape(20, 20)[:, ::2]
    assert kraft.train(rows, minutes=0) == kraft.train(map(np.ndarray.tobytes, rows), minutes=0)
    with pytest.raises(TypeError, match="Path; give its content"):
        kraft.train([tmp_path] * 10)


def test_a_gigabyte_of_samples_takes_bounded_memory():
    stream = (bytes([index % 256]) * 50_000 for index in range(20_000))
    kraft.train(UNSEEN[:10], minutes=0)
    tracemalloc.start()
    report = kraft.train(stream, minutes=0, max_bytes=1 << 20).report
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (report.samples, report.samples_kept) == (20_000, 20)
    assert peak < 200 << 20


def test_a_seed_makes_training_repeatable(monkeypatch):
    monkeypatch.setattr("kraft.training.search.monotonic", lambda: 0)
    runs = [(1, 1), (1, 2), (2, 1)]
    first, again, other = (
        kraft.train(UNSEEN[:300], minutes=0.01, seed=s, threads=t) for s, t in runs
    )
    assert first == again != other
    assert first.report.repeatable


def test_the_search_gains_and_the_report_holds(monkeypatch):
    monkeypatch.setattr("kraft.training.search.monotonic", lambda: 0)
    shares, rows = [], samples.table(70_000, separator=":").splitlines()
    random.Random(0).shuffle(rows)
    plain = kraft.train(rows[:900], minutes=0)
    searched = kraft.train(rows[:900], minutes=0.05, progress=shares.append)
    sizes = [
        sum(map(len, each.compress_records(rows[900:1000]))) / 100 for each in (plain, searched)
    ]
    assert sizes[1] < sizes[0]
    assert searched.report.expected_size == pytest.approx(sizes[1], rel=0.1)
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_a_model_survives_its_file(model, tmp_path):
    model.save(tmp_path / "a.kmodel")
    loaded = kraft.load_model(tmp_path / "a.kmodel")
    assert (loaded.id, loaded.to_bytes()) == (model.id, model.to_bytes())
    assert loaded.compress_records(UNSEEN[:50]) == model.compress_records(UNSEEN[:50])
    assert (tmp_path / "a.kmodel").stat().st_mode & 0o077 == 0


def test_saving_keeps_another_model(model, other_model, tmp_path):
    path = tmp_path / "a.kmodel"
    model.save(path)
    model.save(path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        other_model.save(path)
    assert kraft.load_model(path) == model
    other_model.save(path, overwrite=True)
    assert kraft.load_model(path) == other_model


@pytest.mark.parametrize("overwrite", [False, True])
def test_saving_never_replaces_a_pipe(model, tmp_path, overwrite):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileExistsError, match="not a regular file"):
        model.save(tmp_path / "pipe", overwrite=overwrite)
    assert [path.is_fifo() for path in tmp_path.iterdir()] == [True]


def test_saving_fills_an_empty_file(model, tmp_path):
    (tmp_path / "empty").touch()
    model.save(tmp_path / "empty")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [model.to_bytes()]


def test_bad_model_files_are_told_apart(model, tmp_path):
    stored, path = model.to_bytes(), tmp_path / "bad.kmodel"
    two_bytes_only = b"\x0a\x01\x00\x00" + Recipe(()).to_bytes() + Tree(((10, 97),)).to_bytes()
    for content, error in [
        (b"text", kraft.NotKraftError),
        (stored[:-1], kraft.TruncatedError),
        (stored[:10], kraft.TruncatedError),
        (flipped(stored, 200), kraft.CorruptError),
        (stored + b"\n", kraft.CorruptError),
        (file.seal(0, two_bytes_only), kraft.CorruptError),
        (file.seal(77, b""), kraft.NewerFormatError),
        (file.seal(0, b"\x0a\x01\x00\xff\xff\xff\x7f"), kraft.CorruptError),
    ]:
        path.write_bytes(content)
        with pytest.raises(error, match=r"bad\.kmodel"):
            kraft.load_model(path)
    with pytest.raises(FileNotFoundError):
        kraft.load_model(tmp_path / "missing.kmodel")


@pytest.mark.parametrize("count", [1, 30, 400, 4000])
def test_a_model_makes_ordinary_data_smaller(model, count):
    data = b"\n".join(UNSEEN[:count]) + b"\n"
    blob = kraft.compress(data, model=model)
    assert len(blob) <= len(kraft.compress(data)) * (0.8 if count < 100 else 1)
    assert kraft.decompress(blob, model=model) == data


def test_data_unlike_the_samples_does_not_need_the_model(model):
    data = samples.raster(20_000)
    assert kraft.compress(data, model=model) == kraft.compress(data)


def test_streams_take_a_model_or_its_path(model, tmp_path):
    model.save(tmp_path / "m")
    data, stored = b"\n".join(UNSEEN[:20]), io.BytesIO()
    with kraft.open(stored, "wb", model=tmp_path / "m") as writer:
        writer.write(data)
    compressor = kraft.Compressor(model=model)
    assert compressor.compress(data) + compressor.flush() == stored.getvalue()
    assert kraft.Decompressor(model=model).decompress(stored.getvalue()) == data
    assert kraft.open(io.BytesIO(stored.getvalue()), model=model).read() == data


def test_a_missing_or_wrong_model_is_named(model, other_model):
    blob = kraft.compress(UNSEEN[0], model=model)
    for given in None, other_model:
        with pytest.raises(kraft.ModelMismatchError, match=f"needs the trained model {model.id}"):
            kraft.decompress(blob, model=given)


@pytest.mark.parametrize("count", [20, 600])
def test_other_line_ends_cost_next_to_nothing(model, count):
    clean = b"".join(each + b"\n" for each in UNSEEN[:count])
    saved = clean.replace(b"\n", b"\r\n")
    blob = kraft.compress(saved, model=model)
    assert len(blob) <= len(kraft.compress(clean, model=model)) + 4
    assert kraft.decompress(blob, model=model) == saved
    found = kraft.explain(saved, model=model)
    assert found.bits.sum() == pytest.approx(8 * found.pieces[0].data, rel=0.01)
    for odd in saved + b"\n", saved[:-1], b"\r" + saved.replace(b"\r", b"\r\r"), noise(9) + b"\r\n":
        assert kraft.decompress(kraft.compress(odd, model=model), model=model) == odd


def test_a_path_in_place_of_a_model_gets_the_remedy():
    with pytest.raises(TypeError, match="load_model"):
        kraft.Model("events.kmodel")
    with pytest.raises(TypeError, match="load_model"):
        kraft.ModelSet(["events.kmodel"])
