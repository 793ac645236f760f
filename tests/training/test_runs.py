"""`kraft.train_neural`, at a tiny size."""

import itertools
import stat

import numpy as np
import pictures
import pytest
import samples

import kraft
from kraft.models.byte_transformer.stored import network_to_bytes
from kraft.training.neural import course, dataset
from kraft.training.neural.design import plan, work_in
from kraft.training.neural.optimiser import Rates, propose

EVENTS = samples.events(200)
PHOTOS = np.array([pictures.photo(12, 10, 1, seed=seed)[..., 0] for seed in range(130)])
TINY = {"minutes": 0, "device": "cpu", "threads": 1}


def test_records_are_learned_pruned_and_restored(device):
    shares = []
    options = TINY | {"device": device.type, "threads": 2, "progress": shares.append}
    model = kraft.train_neural(EVENTS, steps=100, width=64, sparsity=0.5, **options)
    report, network = model.report, model._model.network
    assert report.quantised_bits <= 1.006 * report.candidate_bits[0] < 2.5
    assert shares == sorted(shares) and shares[-1] == 1
    assert np.mean(network.tensors["1.up"] == 0) > 0.45
    assert len(network_to_bytes(network)) < 4 * network.architecture.parameters / 6

    unseen = [*samples.events(20, seed=1), b"", bytes(range(256))]
    blobs = model.compress_records(unseen)
    assert kraft.Model.from_bytes(model.to_bytes()).decompress_records(blobs) == unseen
    assert sum(map(len, blobs[:20])) < 0.35 * sum(map(len, unseen[:20]))


def test_images_are_learned_and_restored(device):
    model = kraft.train_neural(PHOTOS[:120], steps=100, **TINY | {"device": device.type})
    assert model._model.network.architecture.image == (12, 10, 1)
    unseen = [each.tobytes() for each in PHOTOS[120:]]
    blobs = model.compress_records(unseen, check=False)
    assert model.decompress_records(blobs, check=False) == unseen
    assert 8 * sum(map(len, blobs)) / PHOTOS[120:].size < 5
    report, network = model.report, model._model.network
    assert report.quantised_bits <= 1.006 * report.candidate_bits[0]
    assert len(network_to_bytes(network)) < 4 * network.architecture.parameters / 6


@pytest.mark.parametrize("given", [EVENTS, PHOTOS], ids=["records", "images"])
def test_validation_chooses_between_a_teacher_and_its_students(given, device):
    options = TINY | {"device": device.type}
    report = kraft.train_neural(given, steps=75, students=2, **options).report
    assert len(set(report.candidate_bits)) == 3 and max(report.candidate_bits) < 7.5
    assert report.kept == np.argmin(report.candidate_bits)


def test_a_smaller_student_learns_from_its_teachers_labels_and_not_from_the_extra_bytes():
    def student(extra):
        model = kraft.train_neural(
            EVENTS, steps=50, width=64, student_width=32, extra=extra, **TINY
        )
        assert (model._model.network.architecture.shape.width, model.report.kept) == (32, 1)
        return model

    model = student([b"~" * 100] * 20)
    assert model.report.candidate_bits[1] < 4
    *_, last = model._model.primed.executor.logits(np.full(50, ord("~"), np.uint8))
    assert last.argmax() != ord("~")


def test_a_student_is_the_default_only_for_few_images():
    def students(image, size):
        return plan(
            image, size, work_in(600, "cpu", 2), steps=None, width=None, students=None
        ).students

    assert [students((28, 28, 1), 10**5), students((28, 28, 1), 10**7), students(None, 10**5)] == [
        1,
        0,
        0,
    ]


def test_the_search_starts_from_the_defaults_and_homes_in():
    pytest.importorskip("optuna")
    tried = []
    for seed in range(16):
        rates = propose(tried, seed)
        tried.append((rates, abs(np.log(rates.layers / Rates().layers / 2))))
    assert tried[0][0] == Rates() and min(bits for _, bits in tried) < tried[0][1] / 2


class Stopped(Exception):
    pass


def stop_at(limit):
    def progress(share):
        if share > limit:
            raise Stopped

    return progress


def test_a_run_that_stops_in_any_stage_ends_with_the_same_model(tmp_path, monkeypatch):
    pytest.importorskip("optuna")
    monkeypatch.setattr(course, "_VALIDATIONS", 2)
    options, lines = TINY | {"steps": 50, "trials": 2, "students": 1}, []
    unbroken = kraft.train_neural(EVENTS, notice=lines.append, **options)
    assert [line.split(",")[0] for line in lines][:3] == ["trial 1", "trial 2", "network"]
    options["checkpoint"] = path = tmp_path / "run"
    for limit in 0.12, 0.4, 0.8:
        with pytest.raises(Stopped):
            kraft.train_neural(EVENTS, progress=stop_at(limit), **options)
    shares = []
    assert kraft.train_neural(EVENTS, progress=shares.append, **options) == unbroken
    assert shares[0] > 0.8 and stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_checkpoint_of_anything_else_is_refused_and_kept(tmp_path):
    options = TINY | {"checkpoint": (path := tmp_path / "run")}
    with pytest.raises(Stopped):
        kraft.train_neural(EVENTS, progress=stop_at(0), **options)
    sound = path.read_bytes()
    for given, more in (EVENTS[1:], {}), (EVENTS, {"seed": 1}):
        with pytest.raises(kraft.TrainingError, match="other samples or settings"):
            kraft.train_neural(given, **options | more)
    for content in b"", b"notes", sound[:-1], sound[:-1] + bytes([sound[-1] ^ 1]):
        path.write_bytes(content)
        with pytest.raises(kraft.TrainingError, match="damaged, or is no checkpoint"):
            kraft.train_neural(EVENTS, **options)
        assert path.read_bytes() == content


def test_the_clock_ends_a_run(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(course, "monotonic", lambda: next(ticks))
    report = kraft.train_neural(PHOTOS, **TINY | {"minutes": 0.5, "students": 0}).report
    assert 16 < report.steps <= 30 and not report.repeatable


@pytest.mark.parametrize("given", [[b""] * 10, [b"a"] * 10, np.zeros((10, 1, 1), np.uint8)])
def test_few_dull_samples_do_not_take_all_the_time(given):
    model = kraft.train_neural(given, **TINY | {"minutes": 0.1})
    assert model.report.steps == 16
    assert model.decompress_record(model.compress_record(b"other")) == b"other"


def test_endless_samples_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(dataset, "_MOST_TEXT", 100_000)
    kept = dataset.gather(itertools.repeat(b"x" * 99, 50_000), (), 0, 0)
    assert (kept.count, len(kept.training), len(kept.held_back)) == (50_000, 900, 100)


@pytest.mark.parametrize(
    ("given", "options", "words"),
    [
        *[(EVENTS[:count], {}, f"at least 10 samples and got {count}") for count in (0, 1, 6)],
        (PHOTOS[:6], {}, "at least 10 images and got 6"),
        ([*PHOTOS, PHOTOS[0].T], {}, "image 130 is 12 wide and 10 high .* image 0 is 10 wide"),
        (PHOTOS / 255, {}, "float64; convert"),
        (np.zeros((10, 3, 8, 8), np.uint8), {}, "then up to 4 channels"),
        (np.zeros((1, 1025, 1024), np.uint8), {}, "tiles"),
        (PHOTOS, {"students": 1, "extra": PHOTOS[:, 1:]}, "extra image 0 is"),
        (EVENTS, {"extra": EVENTS}, "only students"),
        (EVENTS, {"width": 64.0}, "width must be an int"),
        (EVENTS, {"seed": None}, "seed must be an int"),
        (EVENTS, {"width": 48}, "multiple of 32"),
        (EVENTS, {"sparsity": float("nan")}, "sparsity must be from"),
    ],
)
def test_bad_input_is_named(given, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        kraft.train_neural(given, **TINY | options)
