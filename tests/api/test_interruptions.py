"""A file never reads as whole while it lacks accepted data, whatever befalls its writer."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from archives import BLOCK, noise, prose
from processes import finish, start

import kraft
from kraft.container.frames import Frame

pytestmark = pytest.mark.usefixtures("small_blocks")
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and flock")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "log.kft").write_bytes(kraft.compress(b"old\n", 1))
    return tmp_path / "log.kft"


def run(script, path):
    script = f"import os, sys, kraft\npath = {str(path)!r}\n{script}"
    return finish(start(script, command=[sys.executable, "-Wignore::DeprecationWarning", "-c"]))


def lines_before_the_cut(path):
    lines = []
    with kraft.open(path) as file, pytest.raises(kraft.TruncatedError):
        lines.extend(file)
    return lines


@pytest.mark.parametrize(
    "script",
    [
        "file = kraft.open(path, 'ab'); file.write(b'new')",
        "file = kraft.open(path, 'at'); file.write('new')",
        "file = kraft.open(open(path, 'ab'), 'ab'); file.write(b'new')",
        "file = kraft.open(path, 'wt'); print('old', file=file, flush=True); file.write('x')",
    ],
)
def test_a_killed_writer_leaves_a_cut(path, script):
    assert run(f"{script}; os._exit(9)", path)[0] == 9
    assert lines_before_the_cut(path) == [b"old\n"]
    with pytest.raises(kraft.TruncatedError, match="cannot append"):
        kraft.open(path, "ab")


@pytest.mark.parametrize("size", [10, 3 * BLOCK], ids=["in close", "in write"])
@pytest.mark.parametrize(("mode", "unit"), [("ab", b"x"), ("at", "x")])
def test_ctrl_c_while_a_block_is_coded_leaves_a_cut(path, monkeypatch, mode, unit, size):
    def interrupt(*_):
        raise KeyboardInterrupt

    file = kraft.open(path, mode, level=1, threads=1)
    with monkeypatch.context() as patch:
        patch.setattr(Frame, "add_block", interrupt)
        with pytest.raises(KeyboardInterrupt), file:
            file.write(unit * size)
    assert lines_before_the_cut(path) == [b"old\n"]


def test_an_exception_between_writes_keeps_the_data(path):
    with pytest.raises(KeyError), kraft.open(path, "ab", level=1) as file:
        file.write(b"new")
        raise KeyError
    assert kraft.decompress(path.read_bytes()) == b"old\nnew"


@posix
def test_two_appenders_in_one_thread_take_turns(path):
    with kraft.open(path, "ab", level=1) as first:
        first.write(noise(3 * BLOCK))
        with kraft.open(path, "ab", level=1) as second:
            second.write(b"b")
            first.write(b"a")
    assert kraft.decompress(path.read_bytes()) == b"old\n" + noise(3 * BLOCK) + b"ba"


@posix
def test_appenders_on_threads_lose_nothing(path):
    def append(line):
        with kraft.open(path, "ab", level=1) as file:
            file.write(line)

    lines = [b"%d\n" % number for number in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, lines))
    with kraft.open(path) as file:
        assert sorted(file) == sorted([b"old\n", *lines])


@posix
def test_a_file_that_stays_locked_is_refused(path, monkeypatch):
    fcntl = pytest.importorskip("fcntl")
    monkeypatch.setattr("kraft.api.file_writer._LONGEST_WAIT", 0)
    with path.open("ab") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        with pytest.raises(TimeoutError, match="another writer"):
            kraft.open(path, "ab")
    assert kraft.decompress(path.read_bytes()) == b"old\n"


@posix
def test_a_forked_child_exits_and_leaves_the_frame_to_its_parent(path):
    script = """
import signal, threading
from kraft.support.workers import OrderedPool
forked, start = threading.Event(), OrderedPool._run
def held(*args):
    if threading.current_thread().name == "kraft":
        forked.wait()
    start(*args)
OrderedPool._run = held
with kraft.open(path, "at", level=1, threads=2) as file:
    file.write("x" * (17 << 20))
    assert threading.active_count() == 2
    if not os.fork():
        signal.alarm(60)
        try:
            file.write("child")
        except ValueError:
            sys.exit(3)
    forked.set()
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run(script, path) == (0, b"3\n", "")
    assert kraft.decompress(path.read_bytes()) == b"old\n" + b"x" * (17 << 20)


@posix
def test_a_forked_child_reads_though_its_parent_held_every_turn(path):
    script = """
import signal
with kraft.open(path, threads=2) as file:
    file._resources.turns.acquire(), file._resources.turns.acquire()
    if not os.fork():
        signal.alarm(60)
        os._exit(len(file.read()))
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run(script, path) == (0, b"4\n", "")


@pytest.mark.skipif(sys.platform != "linux", reason="reopens /dev/fd")
def test_forked_children_share_a_flushed_file(path):
    script = """
file = kraft.open(path, "wt", level=1)
print("parent", file=file, flush=True)
os.fork(), os.fork()
for _ in range(10):
    print("line", file=file, flush=True)
"""
    assert run(script, path) == (0, b"", "")
    assert kraft.decompress(path.read_bytes()) == b"parent\n" + b"line\n" * 40


def test_appending_and_seeking_pass_over_zeros(path):
    path.write_bytes(path.read_bytes() + bytes(1001))
    with kraft.open(path, "ab", level=1) as file:
        file.write(b"new")
    with kraft.open(path) as file:
        assert (file.seek(-4, os.SEEK_END), file.read()) == (3, b"\nnew")


@pytest.mark.parametrize(
    ("option", "error", "size"),
    [
        ("base", kraft.BaseError, BLOCK // 2),
        ("base", kraft.BaseError, 3 * BLOCK),
        ("model", kraft.ModelMismatchError, 100),
    ],
)
def test_a_base_or_model_that_changes_is_an_error(path, option, error, size):
    needed, data = path.with_name("needed"), noise(size)
    if option == "base":
        needed.write_bytes(data)
    else:
        kraft.train([prose(300 + number) for number in range(20)]).save(needed)
    options = {"level": 1, option: needed}
    file, compressor = kraft.open(path, "ab", **options), kraft.Compressor(**options)
    file.write(data)
    compressor.compress(data)
    needed.write_bytes(needed.read_bytes() + b"!")
    for end in file.close, compressor.flush:
        with pytest.raises(error, match="changed"):
            end()
    with pytest.raises(kraft.TruncatedError):
        kraft.open(path).seek(0, os.SEEK_END)


def test_fsspec_appends_only_after_whole_frames(path):
    fsspec = pytest.importorskip("fsspec")
    pytest.importorskip("kraft.integrations.fsspec").register()
    for url in str(path), "memory://appended.kft":
        for mode in "wt", "at":
            with fsspec.open(url, mode, compression="kraft") as file:
                file.write(mode)
        with fsspec.open(url, "rt", compression="kraft") as file:
            assert file.read() == "wtat"
    path.write_bytes(path.read_bytes()[:-1])
    appending = fsspec.open(path, "at", compression="kraft")
    with pytest.raises(kraft.TruncatedError, match="cannot append"):
        appending.open()
    appending.close()
