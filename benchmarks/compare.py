"""kraft beside zstd, xz, bzip3 and zpaq on the files in a folder, on one thread.

    apt install zstd xz-utils bzip3 zpaq
    python benchmarks/compare.py FOLDER --plot sizes.svg

Each file is compressed alone, restored and compared. Speed is all bytes over all CPU seconds. kraft
is timed inside its process, around `compress` and `decompress`; the others are timed as commands.
Memory is the peak of the whole process, which for kraft holds Python, Numba and the data too.
"""

import argparse
import json
import shutil
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

from contenders import CONTENDERS, REFERENCE, Result, measure
from measuring import print_table
from plotting import plot


@dataclass(frozen=True)
class Summary:
    relative_size: float
    worst_size: float
    total_size: int
    speeds: list[float]
    peaks: list[float]


def summarise(results, reference):
    ratios = [results[file].size / reference[file].size for file in results]
    rows = results.values()
    megabytes = sum(row.original for row in rows) / 1e6
    return Summary(
        geometric_mean(ratios),
        max(ratios),
        sum(row.size for row in rows),
        [megabytes / max(sum(row.seconds[way] for row in rows), 1e-6) for way in (0, 1)],
        [max(row.peaks[way] for row in rows) / 1e6 for way in (0, 1)],
    )


def print_sizes(results, files, reference):
    def cell(name, file):
        size = results[name][file].size
        return f"{size:,} ({size / results[reference][file].size:.3f})"

    rows = [
        [ascii(file)[1:-1], f"{results[reference][file].original:,}"]
        + [cell(name, file) for name in results]
        for file in files
    ]
    print_table(["file", "bytes", *results], rows)


def print_summaries(summaries, reference):
    rows = []
    for name, each in summaries.items():
        speeds = zip(each.speeds, summaries[reference].speeds, strict=True)
        rows.append(
            [name, f"{each.relative_size:.3f}", f"{each.worst_size:.3f}", f"{each.total_size:,}"]
            + [f"{speed:.2f} ({speed / base:.1f}x)" for speed, base in speeds]
            + [f"{peak:.0f}" for peak in each.peaks]
        )
    sizes = [f"size / {reference}", "worst file", "bytes"]
    ways = [f"{way} {unit}" for unit in ("MB/s", "MB") for way in ("compress", "decompress")]
    print_table(["", *sizes, *ways], rows)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--plot", type=Path, help="draw size against reading speed, as .svg or .png"
    )
    parser.add_argument("--only", nargs="*", metavar="NAME", help="such as: xz 'kraft -6'")
    parser.add_argument(
        "--results", type=Path, help="a JSON file to save to, which supplies what --only leaves out"
    )
    options = parser.parse_args()
    paths = [path for path in sorted(options.folder.glob("*")) if path.is_file()]
    options.paths = [path for path in paths if path.stat().st_size]
    if not options.paths:
        parser.error(f"{options.folder} is not a folder with files in it")
    return options


def main():
    options = parse_arguments()
    saved = {}
    if options.results and options.results.exists():
        saved = json.loads(options.results.read_text())
    names = [n for n in CONTENDERS if options.only is None or n.startswith(tuple(options.only))]
    for name in names.copy():
        if not name.startswith("kraft") and not shutil.which(name.split()[0]):
            print(f"{name} is left out, because it is not installed", file=sys.stderr)
            names.remove(name)
    # Taking turns on each file spreads any drift of the machine's speed over all contenders.
    for path in options.paths:
        print(f"measuring {path.name!a}", file=sys.stderr)
        for name in names:
            saved.setdefault(name, {})[path.name] = asdict(measure(name, path))
        if options.results:
            options.results.write_text(json.dumps(saved, indent=1))
    files = [path.name for path in options.paths]
    results = {
        name: {file: Result(**saved[name][file]) for file in files}
        for name in CONTENDERS
        if set(files) <= set(saved.get(name, ()))
    }
    if not results:
        sys.exit("nothing was measured; check the names after --only")
    reference = REFERENCE if REFERENCE in results else list(results)[-1]
    summaries = {name: summarise(each, results[reference]) for name, each in results.items()}
    print_sizes(results, files, reference)
    print_summaries(summaries, reference)
    if options.plot:
        points = {name: (each.speeds[1], each.relative_size) for name, each in summaries.items()}
        plot(points, "Bytes of every kind", reference, options.plot)


if __name__ == "__main__":
    main()
