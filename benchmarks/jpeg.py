"""JPEG files beside Lepton, on one thread in memory.

    pip install lepton-jpeg-python
    python benchmarks/jpeg.py FOLDER... [--levels 6 9] [--each]

Every result is decoded and compared. Sizes are totals, relative to the files and to Lepton's, and
`worst` is the greatest ratio to Lepton of any one file. Speeds are MB of JPEG a second. Lepton
uses one partition, which gives its smallest size. Files that it refuses are left out.
"""

import argparse
from collections import defaultdict
from functools import partial
from pathlib import Path

import lepton_jpeg_python as lepton
import numpy as np
from measuring import print_table, round_trip

import kraft
from kraft.transforms.jpeg.markers import read_structure

LEPTON = "Lepton"
SMALL = 100_000


def kind_of(file):
    if len(file) < SMALL:
        return "under 100 kB"
    return "progressive" if read_structure(file).frame.progressive else "baseline"


def rows(title, results):
    leptons = np.array([each[LEPTON][1] for each in results])
    for name in results[0]:
        figures = np.array([each[name] for each in results])
        size, stored, *seconds = figures.sum(0)
        ratios = stored / size, stored / leptons.sum(), max(figures[:, 1] / leptons)
        speeds = (f"{size / 1e6 / each:.1f}" for each in seconds)
        yield [title, name, *(f"{each:.3f}" for each in ratios), *speeds]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--levels", type=int, nargs="+", default=[6, 9])
    parser.add_argument("--each", action="store_true", help="print rows for each file too")
    options = parser.parse_args()
    whole = {"max_partitions": 1}
    contenders = {
        LEPTON: (lambda file: lepton.compress_bytes(file, whole), lepton.decompress_bytes)
    }
    for level in options.levels:
        calls = partial(kraft.compress, level=level), kraft.decompress
        contenders[f"kraft -{level}"] = [partial(each, threads=1) for each in calls]
    found = (path for folder in options.folders for path in sorted(folder.rglob("*.[jJ][pP]*[gG]")))
    paths, results, table = [each for each in found if not each.is_symlink()], defaultdict(list), []
    for path in sorted(paths, key=lambda each: each.stat().st_size)[:20]:
        kraft.decompress(kraft.compress(path.read_bytes()[:SMALL]))  # Loads the kernels.
    for path in paths:
        file = path.read_bytes()
        try:
            result = {name: (len(file), *round_trip(*x, file)) for name, x in contenders.items()}
        except RuntimeError as error:
            print(f"{path}: {error}")
            continue
        results[kind_of(file)].append(result)
        table += rows(path.name, [result]) if options.each else []
    results["in all"] = [result for each in results.values() for result in each]
    for kind, own in results.items():
        table += rows(f"{len(own)} {kind}", own)
    print_table(["files", "codec", "size", "of Lepton", "worst", "compress", "decompress"], table)


if __name__ == "__main__":
    main()
