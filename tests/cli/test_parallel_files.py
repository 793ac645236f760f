"""Files are coded ahead of their turn, and all else is as with one thread."""

import shutil
import threading
from pathlib import Path

import pytest
from archives import flipped, prose

import kraft
from kraft.cli import parallel_files
from kraft.cli.transfer import Transfer

SIZES = {"a": 30_000, "b": 100, "c": 20_000, "d": 0, "e": 25_000, "f": 60_000, "g": 15_000}


@pytest.fixture
def tree(monkeypatch):
    """`f` counts as large."""
    monkeypatch.setattr(parallel_files, "_LARGEST", 50_000)
    monkeypatch.setattr(parallel_files, "_SMALLEST", 1000)
    monkeypatch.setattr(parallel_files, "_MEMORY_EACH", 1)
    Path("tree").mkdir()
    for name, size in SIZES.items():
        Path("tree", name).write_bytes(prose(size, seed=size))


def contents():
    return {str(path): path.read_bytes() for path in Path("tree").iterdir()}


@pytest.mark.parametrize("arguments", ["-r --rm", "-rc", "-rf", "-dr --rm", "-drc", "-drf", "-tr"])
def test_threads_change_nothing(command, tree, arguments):
    for name in "cef":
        command("--rm" if name != "e" else "-k", f"tree/{name}")
    Path("tree/bad.kft").write_bytes(flipped(kraft.compress(prose(40_000)), -200))
    shutil.copytree("tree", "kept")
    alone = command("-T1", *arguments.split(), "tree"), contents()
    shutil.rmtree("tree")
    Path("kept").rename("tree")
    assert (command("-T3", *arguments.split(), "tree"), contents()) == alone


@pytest.mark.parametrize("action", ["-z", "-d"])
def test_files_are_coded_at_the_same_time_and_once(command, tree, monkeypatch, action):
    both, run, names = threading.Barrier(2, timeout=20), Transfer.run, ["tree/a", "tree/c"]
    if action == "-d":
        command("--rm", *names)
        names = [f"{name}.kft" for name in names]
    monkeypatch.setattr(Transfer, "run", lambda *given: (both.wait(), run(*given)))
    assert command("-T2", action, *names) == (0, b"", "")


def test_a_file_that_changes_before_its_turn_is_read_again(command, tree, monkeypatch):
    work = parallel_files._work

    def then_change(path, *others):
        done = work(path, *others)
        path.write_bytes(b"newer")
        return done

    monkeypatch.setattr(parallel_files, "_work", then_change)
    assert command("-T2", "--rm", "tree/a", "tree/c")[0] == 0
    assert kraft.decompress(Path("tree/c.kft").read_bytes()) == b"newer"
