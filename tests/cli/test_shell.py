"""The command as a process: pipes, terminals and signals."""

import contextlib
import os
import pty
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from archives import noise, prose
from processes import COMMAND, ENVIRONMENT, finish, start

import kraft

DATA = prose(5000)
# Stands in for a kernel or the compiler: a call that Python cannot interrupt.
STUCK = """
import ctypes, signal
from kraft.cli import main, transfer
def stuck(*_):
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    print(flush=True)
    ctypes.CDLL(None).sleep(3600)
transfer.Transfer.run = stuck
main.main()
"""


def test_every_writer_gives_the_same_bytes_and_a_pipe_restores_them():
    Path("a").write_bytes(DATA)
    blob = kraft.compress(DATA)
    assert finish(start(), DATA)[:2] == finish(start("-c", "a"))[:2] == (0, blob)
    assert finish(start("-d"), blob + blob)[:2] == (0, DATA + DATA)
    assert finish(start("--salvage"), blob + b"junk")[:2] == (1, DATA)


@pytest.mark.skipif(not shutil.which("tar"), reason="needs tar")
def test_under_tar():
    Path("a").write_bytes(DATA)
    tar = ["tar", "-I", shlex.join(COMMAND), "-f", "a.tar.kft"]
    subprocess.run([*tar, "-c", "a"], env=ENVIRONMENT, check=True)
    assert subprocess.check_output([*tar, "-xO"], env=ENVIRONMENT) == DATA


@pytest.mark.parametrize("arguments", [["--help"], ["-l", "a.kft"]])
def test_help_and_listing_import_no_compiler(arguments):
    Path("a.kft").write_bytes(kraft.compress(DATA))
    status, output, imports = finish(start(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}))
    assert status == 0 and output and "kraft.cli.options" in imports
    assert "numba" not in imports and "numpy" not in imports


@pytest.mark.parametrize("mode", ["wb", "ab", "r+b"])
def test_holes_in_the_standard_output_skip_no_old_bytes(mode):
    Path("a.kft").write_bytes(kraft.compress(bytes(20_000)))
    Path("out").write_bytes(old := b"x" * 30_000)
    with Path("out").open(mode) as output:
        assert finish(start("-dc", "a.kft", stdout=output))[0] == 0
    new = bytes(20_000)
    assert Path("out").read_bytes() == {"wb": new, "ab": old + new, "r+b": new + old[20_000:]}[mode]


@pytest.mark.parametrize("module", ["main", "train"])
def test_a_compiler_that_cannot_run_gets_a_message(module):
    Path("a").write_bytes(DATA)
    script = f"""
import llvmlite.binding
def refuse():
    raise PermissionError
llvmlite.binding.check_jit_execution = refuse
from kraft.cli.{module} import main
main()
"""
    status, _, messages = finish(start("a", command=[sys.executable, "-c", script]))
    assert (status, messages.count("\n"), "MemoryDenyWriteExecute" in messages) == (1, 1, True)


def test_a_closed_pipe_ends_it_silently():
    Path("a.kft").write_bytes(kraft.compress(noise(1 << 20)))
    process = start("-qdc", "a.kft")
    process.stdout.read(1)
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (-signal.SIGPIPE, b"")


def test_appending_the_output_to_the_input_is_refused():
    Path("a").write_bytes(DATA)
    with Path("a").open("ab") as same:
        assert finish(start("-c", "a", stdout=same))[0] == 1
    assert Path("a").read_bytes() == DATA


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.parametrize("named", [False, True])
def test_a_signal_ends_it_even_inside_a_kernel(stop, named, folder):
    def default_signals():
        for number in signal.SIGINT, signal.SIGHUP:
            signal.signal(number, signal.SIG_DFL)

    Path("a").write_bytes(DATA)
    script = "import os; vars(os).pop('O_TMPFILE', None)" * named + STUCK
    process = start("--rm", "a", command=[sys.executable, "-c", script], preexec_fn=default_signals)
    process.stdout.readline()
    partial = list(folder.glob(".kraft-*"))
    assert [each.stat().st_mode for each in partial] in ([0o100600], [0o100600] * named)
    process.send_signal(stop)
    assert finish(process) == (-stop, b"", "")
    assert Path("a").read_bytes() == DATA and not Path("a.kft").exists()
    assert list(folder.glob(".kraft-*")) == partial * (stop == signal.SIGKILL)


def test_a_file_size_limit_leaves_the_source_and_nothing_else(folder):
    Path("a.kft").write_bytes(kraft.compress(noise(5000)))
    status, _, messages = finish(
        start(
            *("-qd", "--rm", "a.kft"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
    )
    assert (status, messages) == (1, "kraft: a: File too large\n")
    assert list(folder.iterdir()) == [folder / "a.kft"]


@pytest.mark.parametrize(
    ("option", "stream", "refusal"),
    [("-f", "stdout", "not written to"), ("-d", "stdin", "not read")],
)
def test_compressed_bytes_stay_off_the_terminal(option, stream, refusal):
    ours, theirs = pty.openpty()
    status, _, messages = finish(start(option, **{stream: theirs}))
    os.close(ours), os.close(theirs)
    assert status == 1 and refusal in messages


def test_long_work_shows_a_bar_on_a_terminal_and_restores_the_cursor():
    Path("[red]a").write_bytes(DATA)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", STUCK]
    process = start("[red]a", command=command, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    while b"KiB" not in shown:
        shown += os.read(ours, 4096)
    process.terminate()
    with contextlib.suppress(OSError):
        while part := os.read(ours, 4096):
            shown += part
    os.close(ours)
    finish(process)
    assert b"[red]a" in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")


LOG = b"".join(b"2024-01-01 12:00:00 worker %d: waiting for a job\n" % n for n in range(500))


@pytest.mark.parametrize(
    ("chunk", "size"),
    [(bytes(1 << 20), (1 << 32) + (1 << 25)), (LOG * 40, 1 << 28)],
    ids=["zeros", "log"],
)
def test_long_streams_pass_through_pipes_in_bounded_memory(chunk, size):
    count = -(-size // len(chunk))
    packer = start("-1", "-T2")
    unpacker = start("-d", "-T2", stdin=packer.stdout)

    def feed():
        with packer.stdin:
            packer.stdin.writelines([chunk] * count)

    threading.Thread(target=feed, daemon=True).start()
    assert all(unpacker.stdout.read(len(chunk)) == chunk for _ in range(count))
    assert unpacker.stdout.read() == b""
    for process in packer, unpacker:
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        # A child's peak starts from that of its parent, which may have run other tests.
        inherited = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        assert usage.ru_maxrss <= max(inherited, 1 << 20 if sys.platform == "linux" else 1 << 30)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the output again through /proc")
@pytest.mark.parametrize("cut", [0, 3])
def test_the_shell_appends_only_after_a_whole_frame(tmp_path, cut):
    first = kraft.compress(b"first")
    (path := tmp_path / "log.kft").write_bytes(before := first[: len(first) - cut])
    with path.open("ab") as output:
        status, _, message = finish(start(stdout=output), b" second")
    if cut:
        assert (status, "cannot append" in message, path.read_bytes()) == (1, True, before)
    else:
        assert (status, kraft.decompress(path.read_bytes())) == (0, b"first second")
