"""Tables and logs beside xz, zstd, Parquet and CLP-S: python benchmarks/tables.py FOLDER [NAME...]

NAME is a row, such as `kraft -1`; `xz -9` always runs. Files that end in .xz are unpacked first.
Each runs in this process on one thread, but CLP-S is a command, whose start is in its time.
Parquet takes only CSV and JSON Lines, CLP-S only the latter, and neither restores the text.
"""

import argparse
import functools
import io
import lzma
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from measuring import best_of, print_table, timed
from plotting import plot

import kraft
from kraft.models.zstd import zstd

RUNS, ENOUGH_SECONDS = 3, 0.25


def fastest(function, *arguments):
    result, seconds = timed(function, *arguments)
    if seconds < ENOUGH_SECONDS:
        seconds = min(seconds, best_of(RUNS - 1, function, *arguments)[1])
    return result, seconds


def lossless(compress, decompress, name, data):
    """The size, and the seconds to compress and to decompress."""
    stored, writing = fastest(compress, data)
    restored, reading = fastest(decompress, stored)
    assert restored == data, f"{name} was not restored"
    return len(stored), writing, reading


def parquet(name, data):
    import pyarrow
    from pyarrow import csv, json
    from pyarrow import parquet as files

    if not (reader := {".csv": csv.read_csv, ".jsonl": json.read_json}.get(Path(name).suffix)):
        return None
    pyarrow.set_cpu_count(1)

    def write():
        table, file = reader(io.BytesIO(data)), io.BytesIO()
        files.write_table(table, file, compression="zstd", compression_level=19)
        return file.getvalue()

    stored, writing = fastest(write)
    return len(stored), writing, fastest(lambda: files.read_table(io.BytesIO(stored)))[1]


def clp_s(name, data):
    if not name.endswith(".jsonl") or not shutil.which("clp-s"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.jsonl").write_bytes(data)
        run = functools.partial(timed, subprocess.run, cwd=folder, check=True, capture_output=True)
        writing = run(["clp-s", "c", "--compression-level", "19", "archive", "in.jsonl"])[1]
        reading = run(["clp-s", "x", "archive", "out"])[1]
        stored = (each for each in Path(folder, "archive").rglob("*") if each.is_file())
        return sum(each.stat().st_size for each in stored), writing, reading


def _library(compress, decompress, **options):
    return functools.partial(lossless, functools.partial(compress, **options), decompress)


CONTENDERS = {
    "xz -9": _library(lzma.compress, lzma.decompress, preset=9),
    **{
        f"kraft -{level}": _library(
            kraft.compress, functools.partial(kraft.decompress, threads=1), level=level, threads=1
        )
        for level in (1, 2, 3, 6, 9)
    },
    **{f"zstd -{x}": _library(zstd.compress, zstd.decompress, level=x) for x in (3, 9, 19)},
    "Parquet": parquet,
    "CLP-S": clp_s,
}


def read(path):
    data = path.read_bytes()
    return (path.stem, lzma.decompress(data)) if path.suffix == ".xz" else (path.name, data)


def relative_size(results, yardstick):
    return statistics.geometric_mean(results[x][0] / yardstick[x][0] for x in results)


def summary(results, yardstick, files):
    """Sizes as a geometric mean, and speeds over all files that the contender took."""
    total, speeds = sum(len(files[x]) for x in results), []
    for way in 1, 2:
        own, other = (sum(each[x][way] for x in results) for each in (results, yardstick))
        speeds.append(f"{total / own / 1e6:,.1f} ({other / own:.2f})")
    return [str(len(results)), f"{relative_size(results, yardstick):.3f}", *speeds]


def main(folder, names, picture):
    files = dict(map(read, sorted(Path(folder).iterdir())))
    names = ["xz -9", *(each for each in names or CONTENDERS if each != "xz -9")]
    results = {}
    for contender in names:
        run = CONTENDERS[contender]
        for name, data in files.items():  # So that no kernel is loaded within a time.
            if contender.startswith("kraft"):
                run(name, data[:60_000])
        found = {name: run(name, data) for name, data in files.items()}
        if taken := {name: each for name, each in found.items() if each}:
            results[contender] = taken
    yardstick = results["xz -9"]
    header = ["", "files", "size / xz", "compress, MB/s (times xz)", "decompress"]
    print_table(header, [[x, *summary(own, yardstick, files)] for x, own in results.items()])
    rows = [
        [
            name,
            *(
                f"{x[name][0] / yardstick[name][0]:.3f}" if name in x else ""
                for x in results.values()
            ),
        ]
        for name in files
    ]
    print_table(["size / xz", *results], rows)
    if picture:
        megabytes = sum(map(len, files.values())) / 1e6
        points = {
            name: (megabytes / sum(x[2] for x in own.values()), relative_size(own, yardstick))
            for name, own in results.items()
            if len(own) == len(files)
        }
        plot(points, "Tables and logs", "xz -9", picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--plot", type=Path, help="draw size against reading speed")
    options = parser.parse_args()
    main(options.folder, options.names, options.plot)
