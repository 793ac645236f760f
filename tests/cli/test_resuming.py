"""`--resume`."""

import fcntl
import os
import signal
import time
from pathlib import Path

import pytest
from archives import BLOCK, flipped, noise, records_of
from processes import finish, start
from weights import matrix, safetensors, tar_of, tuned

import kraft
from kraft.encoder import base_use, writer
from kraft.encoder.resuming import EarlierRun

DATA = noise(3 * BLOCK) + noise(2 * BLOCK) + noise(3 * BLOCK + 5, 1)
OLD = {str(n): matrix(64, 64, n) for n in range(8)}
CASES = {
    "bytes": (DATA, None),
    "tar": (tar_of({"a": DATA, "b": b"b"}), None),
    "delta": (DATA + b"new", DATA),
    "tensors": (safetensors({k: tuned(v) for k, v in OLD.items()}), safetensors(OLD)),
}


@pytest.fixture
def coded(monkeypatch):
    """The position of each block that is coded."""
    positions, code = [], writer._BlockCoder.code

    def spy(coder, block, *rest, **options):
        positions.append(block.position)
        return code(coder, block, *rest, **options)

    monkeypatch.setattr(writer._BlockCoder, "code", spy)
    return positions


def interrupt(command, limit, *arguments):
    """Run until the disk is full after `limit` bytes, and return the partial file."""
    write = EarlierRun.write

    def write_some(run, part):
        nonlocal limit
        write(run, part[:limit])
        if (limit := limit - len(part)) < 0:
            raise OSError(28, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EarlierRun, "write", write_some)
        assert command("--resume", *arguments)[0] == 1
    (partial,) = Path().rglob("*.partial")
    return partial


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("share", [0.05, 0.6, 0.9999])
def test_it_goes_on_to_the_same_archive(command, coded, monkeypatch, case, threads, share):
    monkeypatch.setattr(base_use, "HELD_BYTES", BLOCK)
    data, base = CASES[case]
    Path("a").write_bytes(data), Path("base").write_bytes(base or b"")
    whole = kraft.compress(data, base=base and "base")
    arguments, blocks = (
        ["-T", str(threads), "--rm", "a", *["--base", "base"] * bool(base)],
        len(coded),
    )
    partial = interrupt(command, int(share * len(whole)), *arguments)
    assert not Path("a.kft").exists() and partial.stat().st_mode & 0o77 == 0
    assert command("--resume", *arguments)[0] == 0
    assert Path("a.kft").read_bytes() == whole
    assert len(coded) - 2 * blocks <= threads
    assert sorted(map(str, Path().iterdir())) == ["a.kft", "base"]


@pytest.mark.parametrize(
    "changed",
    [flipped(DATA, 0), flipped(DATA, 2 * BLOCK), DATA[:BLOCK], DATA[:9], DATA + DATA, b""],
)
def test_a_source_that_has_changed_gets_its_own_archive(command, changed):
    Path("a").write_bytes(DATA)
    interrupt(command, len(kraft.compress(DATA)) - 1, "a")
    Path("a").write_bytes(changed)
    assert command("--resume", "a")[0] == 0
    assert kraft.decompress(Path("a.kft").read_bytes()) == changed


def test_damage_and_other_settings_are_not_taken_over(command, coded):
    Path("a").write_bytes(DATA), Path("base").write_bytes(DATA[:-99])
    partial = interrupt(command, 3 * BLOCK + 999, "a")
    partial.write_bytes(flipped(partial.read_bytes(), 2 * BLOCK + 999))
    for options in ["-9"], ["--base", "base"]:
        assert "resumed" not in command("--resume", "-f", *options, "a")[2]
        Path("a.kft").unlink()
    assert command("--resume", "a") == (0, b"", "kraft: a: resumed after 32.0 KiB\n")
    assert Path("a.kft").read_bytes() == kraft.compress(DATA)


def test_a_folder_resumes_without_taking_in_its_partial_file(command):
    Path("tree").mkdir()
    Path("tree/a").write_bytes(DATA)
    interrupt(command, 3 * BLOCK, "-a", "tree")
    status, _, messages = command("--resume", "-a", "tree")
    assert (status, "resumed after" in messages) == (0, True)
    assert Path("tree.tar.kft").read_bytes() == command("-ac", "tree")[1]


def test_files_whose_archives_match_are_skipped(command, coded):
    Path("tree").mkdir()
    for name in "abcd":
        Path("tree", name).write_bytes(DATA + name.encode())
    interrupt(command, int(1.5 * len(kraft.compress(DATA))), "-T1", "tree/a", "tree/b")
    assert command("-r", "--resume", "tree")[0] == 0
    assert len(list(Path("tree").iterdir())) == 8
    coded.clear()
    assert (command("-r", "--resume", "tree"), coded) == ((0, b"", ""), [])
    Path("tree/b").write_bytes(DATA + b"!")
    Path("tree/c").write_bytes(DATA + b"c, and more")
    Path("tree/d.kft").write_bytes(b"".join(records_of(Path("tree/d.kft").read_bytes())[:-1]))
    status, _, messages = command("-r", "--resume", "--rm", "tree")
    assert (status, messages.count("use -f"), Path("tree/a").exists()) == (1, 3, True)
    assert command("-rf", "--resume", "tree")[0] == 0
    for name in "abcd":
        assert command("-dc", f"tree/{name}.kft")[1] == Path("tree", name).read_bytes()


@pytest.mark.parametrize("link", [os.symlink, os.link, None])
def test_a_partial_file_is_no_way_to_another_file_or_run(command, link):
    Path("a").write_bytes(DATA), Path("other").write_bytes(b"precious")
    partial = interrupt(command, BLOCK, "a")
    with partial.open("rb") as held:
        if link:
            partial.unlink(), link("other", partial)
        else:
            fcntl.flock(held, fcntl.LOCK_EX)
        status, _, messages = command("--resume", "a")
    assert (status, str(partial) in messages, Path("other").read_bytes()) == (1, True, b"precious")


@pytest.mark.parametrize("arguments", ["-c a", "-d a.kft", f"-o {os.devnull} a", "--prune 0.5 a"])
def test_it_needs_an_exact_archive_in_a_file(command, arguments):
    Path("a").write_bytes(b"a")
    status, _, messages = command("--resume", *arguments.split())
    assert (status, "--resume" in messages) == (1, True)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_leaves_its_progress(stop):
    block, arguments = noise(1 << 24), ("--resume", "-T1", "-3", "-o", "a.kft")
    process = start(*arguments)
    process.stdin.write(block + bytes(2 << 20))
    while sum(each.stat().st_size for each in Path().iterdir()) < 1 << 24:
        assert process.poll() is None
        time.sleep(0.05)
    time.sleep(0.1)
    process.send_signal(stop)
    process.wait()
    finish(process)
    status, _, messages = finish(start(*arguments), block + b"end")
    assert (status, messages) == (0, "kraft: (stdin): resumed after 16.0 MiB\n")
    assert kraft.decompress(Path("a.kft").read_bytes()) == block + b"end"
