"""Kernels are checked before they run, and a system that cannot run them is told why."""

import os
import sys
import time

import pytest
from processes import finish, start

SOURCE = "from kraft.jit import kernel\n" + "".join(
    f"@kernel\ndef {name}():\n    return {value}\n" for name, value in [("one", 1), ("two", 2)]
)
DENY_EXECUTABLE_MEMORY = "import ctypes\nif ctypes.CDLL(None).prctl(65, 1, 0, 0, 0): exit(77)\n"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "tiny.py").write_text(SOURCE)

    def run(script, **settings):
        settings["KRAFT_CACHE_DIR"] = str(tmp_path)
        process = start(script, command=[sys.executable, "-Bc"], env=settings, cwd=tmp_path)
        return finish(process, keep=str)

    return run


def test_a_damaged_or_misplaced_entry_is_compiled_again(run):
    script = """
import importlib, pathlib, random, tiny
def compiles():
    importlib.reload(tiny)
    assert tiny.one() == 1
    return bool(tiny.one.stats.cache_misses)
assert tiny.two() == 2 and compiles() and not compiles()
one, two = sorted(pathlib.Path("kernels").iterdir())
sound, random = one.read_bytes(), random.Random(0)
damaged = [b"", sound[:-1], two.read_bytes()]
for place in 0, *random.sample(range(len(sound)), 8):
    damaged.append(bytearray(sound))
    damaged[-1][place] ^= 1 << random.randrange(8)
for content in damaged:
    one.write_bytes(content)
    assert compiles() and not compiles()
"""
    assert run(script) == (0, b"", "")


def test_a_kernel_from_the_cache_can_be_linked_into_another(run, tmp_path):
    caller = "from tiny import kernel, two\n@kernel\ndef three():\n    return two() + 1\n"
    (tmp_path / "caller.py").write_text(caller)
    assert run("import tiny; tiny.two()")[0] == 0
    script = "import caller; print(caller.two(), caller.three())"
    assert run(script) == run(script.replace("caller.two()", "2")) == (0, b"2 3\n", "")


def test_only_entries_that_have_long_been_unused_are_pruned(run, tmp_path):
    assert run("import tiny; tiny.one()")[0] == 0
    [used] = (tmp_path / "kernels").iterdir()
    names = f"old-{0:032}.kernel", f"old-{0:032}.1.nbc", f"recent-{0:032}.kernel", "notes.txt"
    old, older, recent, foreign = map(used.with_name, names)
    for path, days in {used: 40, old: 40, older: 400, recent: 20, foreign: 400}.items():
        path.touch()
        os.utime(path, (time.time() - days * 86400,) * 2)
    assert run("import tiny; tiny.one(); tiny.two()")[0] == 0
    assert [path for path in (used, old, older, recent, foreign) if not path.exists()] == [
        old,
        older,
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="uses prctl")
@pytest.mark.parametrize("before", ["", "import tiny\n"])
def test_a_ban_on_executable_memory_names_the_remedy(run, before):
    status, _, messages = run(f"{before}{DENY_EXECUTABLE_MEMORY}import tiny; tiny.one()")
    if status == 77:
        pytest.skip("this kernel lacks PR_SET_MDWE")
    last = messages.splitlines()[-1]
    assert "KraftError" in last
    assert "MemoryDenyWriteExecute=no" in last


def test_a_disabled_compiler_names_the_remedy(run):
    script = "import kraft; kraft.compress(b'to be or not to be, ' * 99)"
    assert "KraftError: NUMBA_DISABLE_JIT" in run(script, NUMBA_DISABLE_JIT="1")[2]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.parametrize(
    "moment", ["'kraft.jit' in sys.modules", "'numba' in sys.modules", "compiling.is_set()"]
)
def test_fork_during_the_first_call_of_another_thread(run, moment):
    script = f"""
import logging, os, signal, sys, threading, time
import kraft
compiling = threading.Event()
logging.getLogger("kraft.jit").setLevel(logging.INFO)
logging.getLogger("kraft.jit").addFilter(lambda _: compiling.set())
def call():
    import tiny
    return tiny.one()
threading.Thread(target=call).start()
while not {moment}:
    time.sleep(0.001)
if not os.fork():
    signal.alarm(100)
    os._exit(call())
print(os.waitstatus_to_exitcode(os.wait()[1]), call())
"""
    assert run(script)[:2] == (0, b"1 1\n")
