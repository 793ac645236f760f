"""`kraft-train`, and `kraft --model`."""

import gzip
import io
import logging
import subprocess
import sys
from pathlib import Path

import pytest
import samples
from archives import noise
from processes import finish, start, usual

import kraft
from kraft.api import models
from kraft.cli import batch, listing, options, train
from kraft.cli.display import Display
from kraft.encoder.writer import FrameWriter

EVENTS = samples.events(400)


@pytest.fixture
def command(tmp_path, monkeypatch, capfd, model):
    monkeypatch.chdir(tmp_path)
    Path("events").write_bytes(b"\n".join(EVENTS) + b"\n")

    def call(line):
        name, *arguments = line.split()
        display = Display(0)
        if name == "kraft":
            batch.run(options.parse(arguments), display)
        else:
            train.run(train.parse([*arguments, "--minutes", "0"]), display)
        return display.status, usual(capfd.readouterr().err)

    yield call
    logging.getLogger("kraft.jit").handlers.clear()


def test_train_then_compress_and_restore(command):
    status, messages = command("kraft-train --lines events -o e.kmodel")
    name = kraft.load_model("e.kmodel").id
    assert (status, name in messages, "for an unseen record" in messages) == (0, True, True)
    Path("new").write_bytes(data := b"\n".join(samples.events(5, seed=1)))
    assert command("kraft --model e.kmodel --rm new")[0] == 0
    assert Path("new.kft").stat().st_size < 0.6 * len(kraft.compress(data))
    status, messages = command("kraft -d new.kft")
    assert (status, name in messages, Path("new").exists()) == (1, True, False)
    assert command("kraft -d --model e.kmodel new.kft")[0] == 0
    assert Path("new").read_bytes() == data


def test_line_ends_and_empty_lines_do_not_change_the_model(command):
    for number, line_end in enumerate([b"\n", b"\r\n", b"\r", b"\n\n"]):
        Path("saved").write_bytes(line_end.join(EVENTS))
        command(f"kraft-train --lines saved -o {number}.kmodel")
    assert len({Path(f"{number}.kmodel").read_bytes() for number in range(4)}) == 1


def test_a_folder_gives_a_sample_for_each_file(command):
    Path("d/e").mkdir(parents=True)
    for number, event in enumerate(EVENTS[:30]):
        Path(f"d/e/{number}").write_bytes(event)
    for _ in range(2):
        assert "30 of 30 samples" in command("kraft-train d -f -o d/m.kmodel")[1]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("kraft-train events", "--lines"),
        ("kraft-train missing", "missing: No such file"),
        ("kraft-train --lines events -o m", "already exists"),
        ("kraft-train --lines events -f -o link", "one of the samples"),
        ("kraft-train --lines events -o nowhere/m", "not a writable folder"),
        ("kraft --model missing.kmodel events", "missing.kmodel: No such file"),
        ("kraft --model gpt2 events", "owner/name"),
        ("kraft --model events events", "not a kraft model"),
        ("kraft --model m events -f -o m", "is the model"),
    ],
)
def test_mistakes_are_named_and_change_nothing(command, model, line, words):
    model.save("m")
    Path("link").symlink_to("events")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, messages = command(line)
    assert (status, words in messages) == (1, True), messages
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, mtime=0)])
def test_the_listing_names_the_model_that_is_needed(model, pack):
    blob = kraft.compress(pack(b"\n".join(samples.events(100, seed=1))), model=model)
    with pytest.raises(kraft.ModelMismatchError):
        kraft.decompress(blob)
    listed = listing.read_listing(io.BytesIO(kraft.compress(b"plain") + blob), "a.kft")
    assert (listed.needs_model, listed.needs_base) == (model.id, False)
    assert listing.as_table([listed]).endswith(f"a.kft  (needs the model {model.id})\n")


def test_one_large_file_is_cut_into_samples(command):
    Path("book").write_bytes(samples.sentences(170_000))
    status, messages = command("kraft-train book")
    assert (status, "11 of 11 samples" in messages) == (0, True), messages


@pytest.mark.parametrize("step", [(models, "resolve_model"), (FrameWriter, "finish")])
def test_a_model_that_changes_gives_no_archive(command, model, monkeypatch, step):
    model.save("m")
    real = getattr(*step)
    monkeypatch.setattr(*step, lambda *given: (real(*given), Path("m").write_bytes(b"new"))[0])
    status, messages = command("kraft --model m --rm events")
    assert (status, "changed while it was in use" in messages) == (1, True)
    assert sorted(path.name for path in Path().iterdir()) == ["events", "m"]


def test_the_model_among_the_inputs_gets_an_archive_that_stands_alone(command, model):
    model.save("m")
    assert command("kraft --model m --embed-model m")[0] == 0
    assert Path("m.kft").read_bytes() == kraft.compress(model.to_bytes())


def test_rm_spares_the_model_under_any_name(command, model):
    model.save("m")
    assert command("kraft --model ./m --rm -r .")[0] == 2
    assert sorted(path.name for path in Path().iterdir()) == ["events.kft", "m"]


@pytest.mark.parametrize("link", [Path.hardlink_to, Path.symlink_to])
def test_the_output_is_never_the_model_through_a_link(command, model, link):
    model.save("m")
    link(Path("alias"), "m")
    status, messages = command("kraft -f --model m -o alias events")
    assert (status, "the output is the model" in messages) == (1, True)
    assert Path("alias").read_bytes() == Path("m").read_bytes() == model.to_bytes()


def test_samples_come_through_a_pipe(tmp_path):
    script = [sys.executable, "-c", "from kraft.cli.train import main; main()"]
    process = start("--lines", "-", "--minutes=0", "-o", tmp_path / "m", command=script)
    assert finish(process, b"\n".join(EVENTS))[0] == 0
    assert kraft.load_model(tmp_path / "m") == kraft.train(EVENTS, minutes=0)


def test_the_output_is_never_the_file_on_standard_input(tmp_path):
    (path := tmp_path / "events").write_bytes(data := b"\n".join(EVENTS))
    script = [sys.executable, "-c", "from kraft.cli.train import main; main()"]
    with path.open("rb") as file:
        arguments = [*script, "--lines", "-", "--minutes=0", "-f", "-o", path]
        done = subprocess.run(arguments, stdin=file, capture_output=True)
    assert (done.returncode, b"one of the samples" in done.stderr) == (1, True)
    assert path.read_bytes() == data


def test_samples_that_do_not_shrink_get_a_notice(command):
    Path("packed").write_bytes(noise(20_000))
    assert "unpack them first" in command("kraft-train --lines packed")[1]
    assert "unpack them first" not in command("kraft-train --lines events -f")[1]
