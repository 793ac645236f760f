"""Sources and bases that change while the command works."""

import os
from pathlib import Path

import pytest
from archives import BLOCK, noise
from weights import matrix, safetensors, tuned

import kraft
from kraft.cli import transfer
from kraft.encoder.writer import FrameWriter
from kraft.formats import bases
from kraft.support import versions

OLD = noise(3 * BLOCK)
PAIRS = {
    "bytes": (OLD, OLD[:5000] + b"new" + OLD[5000:]),
    "tensors": (safetensors({"w": matrix(64, 64)}), safetensors({"w": tuned(matrix(64, 64))})),
}


def after(monkeypatch, owner, name, change):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: (real(*given), change())[0])


def overwrite(name):
    with Path(name).open("r+b") as file:
        file.seek(4000)
        file.write(b"changed")


def aged(name, data):
    Path(name).write_bytes(data)
    os.utime(name, (0, 0))


@pytest.mark.parametrize("kind", PAIRS)
@pytest.mark.parametrize("options", ["-k", "--rm"])
@pytest.mark.parametrize("change", [overwrite, os.remove, lambda name: os.truncate(name, 0)])
def test_a_base_that_changes_gives_no_archive(command, monkeypatch, kind, options, change):
    aged("base", PAIRS[kind][0]), aged("new", PAIRS[kind][1])
    after(monkeypatch, FrameWriter, "finish", lambda: change("base"))
    status, _, messages = command(options, "--base", "base", "new")
    assert (status, Path("new").exists(), Path("new.kft").exists()) == (1, True, False)
    assert "the base 'base' changed while it was in use" in messages


@pytest.mark.parametrize("smallest_mapped", [1, 1 << 30])
def test_even_if_its_times_stay(command, monkeypatch, smallest_mapped):
    aged("base", OLD), aged("new", PAIRS["bytes"][1])
    monkeypatch.setattr(bases, "_SMALLEST_MAPPED", smallest_mapped)
    monkeypatch.setattr(versions, "version_of", lambda _: ())
    after(monkeypatch, FrameWriter, "finish", lambda: overwrite("base"))
    assert (command("--base", "base", "new")[0], Path("new.kft").exists()) == (1, False)


def test_a_base_that_changes_at_the_last_moment_keeps_the_source(command, monkeypatch):
    aged("base", OLD), aged("new", PAIRS["bytes"][1])
    after(monkeypatch, os, "fsync", lambda: overwrite("base"))
    assert (command("--rm", "--base", "base", "new")[0], Path("new").exists()) == (1, True)


@pytest.mark.parametrize("kind", PAIRS)
def test_the_base_among_the_inputs_gets_an_archive_that_stands_alone(command, kind):
    old, new = PAIRS[kind]
    aged("mon", old), aged("tue", new)
    assert command("--base", "mon", "mon", "tue")[0] == 0
    assert kraft.decompress(Path("mon.kft").read_bytes()) == old
    assert Path("tue.kft").read_bytes() == kraft.compress(new, base="mon")


@pytest.mark.parametrize(
    ("change", "words"), [(lambda name: os.truncate(name, 10), "cut short"), (overwrite, "changed")]
)
def test_a_source_that_changes_gives_no_whole_archive(command, monkeypatch, change, words):
    monkeypatch.setattr(transfer, "_CHUNK", BLOCK)
    after(monkeypatch, FrameWriter, "write", lambda: change("a"))
    aged("a", OLD)
    status, _, messages = command("a")
    assert (status, Path("a.kft").exists()) == (1, False)
    assert f"{words} while it was read" in messages
    aged("a", OLD)
    status, output, _ = command("-c", "a")
    assert status == 1
    with pytest.raises(kraft.TruncatedError):
        kraft.decompress(output)


def test_a_log_that_grows_keeps_its_archive_and_gets_a_warning(command, monkeypatch):
    aged("a", OLD)
    after(monkeypatch, FrameWriter, "write", lambda: Path("a").write_bytes(OLD + b"late"))
    status, _, messages = command("a")
    assert (status, "grew while it was read" in messages) == (2, True)
    assert kraft.decompress(Path("a.kft").read_bytes()) == OLD
