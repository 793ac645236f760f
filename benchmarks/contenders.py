"""Run one compressor on one file, on one thread, and check that it restores the file.

Run as a script, this is the process in which one direction of kraft is timed.
"""

import filecmp
import functools
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

RUNS = 3
ENOUGH_SECONDS = 1.0
WARM_UP_BYTES = 100_000


@dataclass(frozen=True)
class Result:
    """Times are CPU seconds and peaks are bytes, each first to compress and then to decompress."""

    original: int
    size: int
    seconds: list[float]
    peaks: list[int]


def best_of_a_few(measure):
    """The least result of a few runs, or of one if it is long. Results start with their time."""
    results = [measure()]
    while len(results) < RUNS and sum(each[0] for each in results) < ENOUGH_SECONDS:
        results.append(measure())
    return min(results)


def spawn(command, folder, output):
    """The CPU seconds and the peak memory of `command`, whose standard output goes to a file."""
    with (folder / output).open("wb") as stdout, tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(command, cwd=folder, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            stderr.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{stderr.read().decode(errors='replace')}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def run_filter(pack, unpack, folder):
    return [
        best_of_a_few(lambda: spawn([*pack.split(), "f"], folder, "packed")),
        best_of_a_few(lambda: spawn([*unpack.split(), "packed"], folder, "restored")),
    ]


def run_zpaq(folder):
    def pack():
        (folder / "a.zpaq").unlink(missing_ok=True)
        return spawn(["zpaq", "a", "a.zpaq", "f", "-m5", "-t1"], folder, "log")

    def unpack():
        (folder / "restored").unlink(missing_ok=True)
        return spawn(["zpaq", "x", "a.zpaq", "f", "-to", "restored", "-t1"], folder, "log")

    measured = [best_of_a_few(pack), best_of_a_few(unpack)]
    (folder / "a.zpaq").rename(folder / "packed")
    return measured


def run_kraft(level, folder):
    def direction(source, target):
        command = [sys.executable, __file__, str(level), source, target]
        # The compiler's time and memory are no part of the figures, so such a run is repeated.
        for _ in range(2):
            _, peak = spawn(command, folder, "log")
            seconds, compiled = json.loads((folder / "log").read_text())
            if not compiled:
                break
        return seconds, peak

    return [direction("f", "packed"), direction("packed", "restored")]


REFERENCE = "zpaq -m5"
CONTENDERS = {
    **{f"kraft -{level}": functools.partial(run_kraft, level) for level in (1, 2, 3, 6, 9)},
    "zstd -19": functools.partial(run_filter, "zstd -19 --single-thread -c", "zstd -dc"),
    "xz -9": functools.partial(run_filter, "xz -9 -T1 -c", "xz -T1 -dc"),
    "bzip3": functools.partial(run_filter, "bzip3 -j 1 -ec", "bzip3 -j 1 -dc"),
    REFERENCE: run_zpaq,
}


def measure(name, path):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copyfile(path, folder / "f")
        seconds, peaks = zip(*CONTENDERS[name](folder), strict=True)
        if not filecmp.cmp(path, folder / "restored", shallow=False):
            sys.exit(f"{name} did not restore {path}")
        size = (folder / "packed").stat().st_size
    return Result(path.stat().st_size, size, list(seconds), list(peaks))


def time_kraft(level, source, target):
    import kraft

    compiled = []
    logger = logging.getLogger("kraft.jit")
    logger.setLevel(logging.INFO)
    logger.addFilter(compiled.append)
    with Path("f").open("rb") as original:
        kraft.decompress(kraft.compress(original.read(WARM_UP_BYTES), level))
    data = source.read_bytes()
    convert = (
        functools.partial(kraft.compress, level=level) if source.name == "f" else kraft.decompress
    )

    def once():
        start = time.process_time()
        result = convert(data, threads=1)
        seconds = time.process_time() - start
        target.write_bytes(result)
        return (seconds,)

    print(json.dumps([*best_of_a_few(once), bool(compiled)]))


if __name__ == "__main__":
    time_kraft(int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]))
