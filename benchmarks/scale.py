"""Both ends of the scale: one large file, easy data, and starting up.

    python benchmarks/scale.py LARGE_FILE      the default level beside xz, and then the rest
    python benchmarks/scale.py log LEVEL...    only a generated log of 1 GB, at these levels

Times are by the clock. The large file goes through the command, and the rest runs in this process.
"""

import filecmp
import lzma
import os
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from contenders import spawn
from measuring import best_of, print_table, timed

import kraft

COMMAND = [sys.executable, "-m", "kraft"]
MB = 1_000_000


def run(command, folder, output="log"):
    (_, peak), seconds = timed(spawn, command, folder, output)
    return seconds, peak


def write_log(path):
    """A proxy's log, in which clients, pages and request ids come again as they really do."""
    draw, size, time = np.random.default_rng(0), 0, np.datetime64("2025-01-01T00:00:00.000")
    with path.open("w") as file:
        while size < 1000 * MB:
            times = time + draw.exponential(40, 20_000).cumsum().astype("m8[ms]")
            clients = draw.zipf(1.2, 5000).repeat(4) * 2654435761 % 2**24
            pages, ids = draw.zipf(1.3, 20_000) % 50_000, draw.integers(1 << 62, size=20_000)
            columns = times.astype(str), clients, pages, ids, draw.lognormal(3, 1, 20_000)
            size += file.write("".join(map(_line, *(each.tolist() for each in columns))))
            time = times[-1]


def _line(time, client, page, request, duration):
    address = f"10.{client >> 16}.{client >> 8 & 255}.{client & 255}"
    level, status = ("WARN", 404) if page % 29 == 0 else ("INFO", 200)
    return (
        f'{time}Z {level} proxy {address} "GET /shop/{page % 17}/item-{page}.html HTTP/1.1" '
        f"status={status} bytes={page * 7919 % 90_000} took={duration:.1f}ms id={request:016x}\n"
    )


def large_file(path, folder, levels, peers=()):
    rows, size = [], path.stat().st_size
    runs = [(f"kraft -{x}", [*COMMAND, f"-{x}"], threads) for x in levels for threads in (1, 2)]
    for name, tool, threads in [*runs, *((each, each.split(), 1) for each in peers)]:
        command = [*tool, f"-T{threads}", "-c"]
        ways = (
            run([*command, str(path)], folder, "packed"),
            run([*command, "-d", "packed"], folder, "restored"),
        )
        assert filecmp.cmp(path, folder / "restored", shallow=False)
        rows.append(
            [
                f"{name} -T{threads}",
                f"{(folder / 'packed').stat().st_size:,}",
                " / ".join(f"{size / seconds / MB:.2f}" for seconds, _ in ways),
                " / ".join(f"{peak / MB:.0f}" for _, peak in ways),
            ]
        )
    print_table(["", "bytes", "MB/s", "peak MB"], rows)


def fastest(function, runs=3):
    return best_of(runs, function)[1]


def easy_data(text):
    noise = random.Random(0).randbytes(60 * MB)
    cases = {
        "random": noise,
        "zeros": bytes(60 * MB),
        "an xz file": lzma.compress(text, preset=0),
        "random, repeated 20 MB apart": noise[: 20 * MB] * 3,
    }

    def row(name, data):
        blob = kraft.compress(data, threads=1)
        assert kraft.decompress(blob) == data
        ways = lambda: kraft.compress(data, threads=1), lambda: kraft.decompress(blob, threads=1)
        speeds = " / ".join(f"{len(data) / fastest(way) / MB:,.0f}" for way in ways)
        return [name, f"{len(data):,}", f"{len(blob):,}", speeds]

    print_table(["data", "bytes", "compressed", "MB/s"], [row(*each) for each in cases.items()])


def start_up(folder):
    text = Path(os.__file__).read_bytes()
    (folder / "small").write_bytes(text)
    small = [*COMMAND, "-c", "small"]
    seconds = {
        "compress of 1 kB, warm": fastest(lambda: kraft.compress(text[:1000]), 100),
        "kraft --help": fastest(lambda: run([*COMMAND, "--help"], folder)),
        f"kraft on {len(text) // 1000} kB of text": fastest(lambda: run(small, folder)),
    }
    os.environ["KRAFT_CACHE_DIR"] = str(folder / "cache")
    seconds["the same, compiling"] = run(small, folder)[0]
    print_table(["", "seconds"], [[name, f"{value:.2g}"] for name, value in seconds.items()])


def main():
    if sys.argv[1:2] == ["log"]:
        with tempfile.TemporaryDirectory() as scratch:
            write_log(path := Path(scratch, "proxy.log"))
            return large_file(path, Path(scratch), sys.argv[2:], ["zstd -9"])
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file():
        sys.exit(__doc__)
    path = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        # A child's peak memory starts from its parent's, so this comes while the parent is small.
        large_file(path, Path(scratch), [6], ["xz -9"])
        with path.open("rb") as file:
            easy_data(file.read(60 * MB))
        start_up(Path(scratch))


if __name__ == "__main__":
    main()
