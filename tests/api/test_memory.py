"""No call returns more than the memory limit, and a lack of memory is a `LimitError`."""

import io
import mmap
import sys

import pytest
from processes import finish, start

import kraft

LIMIT = 40 << 20


@pytest.fixture(scope="module")
def blob():
    return kraft.compress(b"x" * (1 << 20), 1) * 41


@pytest.mark.parametrize("mode", ["rb", "rt"])
@pytest.mark.parametrize("call", ["read", "readline", "readlines", "__next__"])
def test_a_file_returns_no_more_than_the_limit(blob, mode, call):
    file = kraft.open(io.BytesIO(blob), mode, memory_limit=LIMIT)
    assert len(file.readline(5)) == 5
    with pytest.raises(kraft.LimitError, match="in parts"):
        getattr(file, call)()


@pytest.mark.usefixtures("small_blocks")
def test_a_decompressor_returns_no_more_than_the_limit():
    limit = 8 << 20
    blob = kraft.compress(bytes(limit + 1), 1)
    with pytest.raises(kraft.LimitError, match="max_length"):
        kraft.Decompressor(memory_limit=limit).decompress(blob)
    decompressor = kraft.Decompressor(memory_limit=limit)
    assert decompressor.decompress(blob, limit) == bytes(limit)
    assert decompressor.decompress(b"") == b"\0"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_running_out_of_address_space_is_a_limit_error(blob):
    script = """
import io, kraft, resource, sys
blob = sys.stdin.buffer.read()
kraft.decompress(blob, threads=1)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (60 << 20),) * 2)
opened = lambda: kraft.open(io.BytesIO(blob * 3), threads=1)
for call in opened().read, opened().readline, lambda: kraft.decompress(blob * 3, threads=1):
    try:
        call()
    except kraft.LimitError:
        print("refused")
"""
    process = start(script, command=[sys.executable, "-c"])
    assert finish(process, blob) == (0, b"refused\n" * 3, "")


def test_large_results_need_no_constant_that_some_pythons_lack(blob, monkeypatch):
    monkeypatch.delattr(mmap, "MADV_HUGEPAGE", raising=False)
    assert kraft.decompress(blob) == b"x" * (41 << 20)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_lack_of_memory_in_zstd_is_not_taken_for_damage():
    script = """
import kraft, random, resource
data = bytes(random.Random(0).choices(b"abcd efgh", k=3 << 20))
blob = kraft.compress(data, 1, threads=1)
calls = lambda: kraft.decompress(blob, threads=1), lambda: kraft.compress(data, 1, threads=1)
calls[0]()
for room in range(1 << 20, 20 << 20, 1 << 20):
    for call in calls:
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + room, -1))
        try:
            call()
        except kraft.LimitError:
            print("refused")
"""
    process = start(script, command=[sys.executable, "-c"], env={"MALLOC_MMAP_THRESHOLD_": "65536"})
    status, output, messages = finish(process)
    assert (status, messages) == (0, "") and b"refused" in output
