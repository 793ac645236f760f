"""Compress files with a language model, beside xz -9e and kraft without a model.

    python benchmarks/language_model.py MODEL FILE... [--levels 1 6 9] [--threads N]

Every archive is decoded and compared. With --lines, each line of a file is a record instead.
"""

import argparse
import lzma
import resource
from pathlib import Path

from measuring import timed

import kraft


def speeds(size, *seconds):
    return [f"{size / 1e3 / each:.2f} kB/s" for each in seconds]


def whole_file(model, data, level, threads):
    blob, compressing = timed(kraft.compress, data, level, model=model, threads=threads)
    restored, decompressing = timed(kraft.decompress, blob, model=model, threads=threads)
    assert restored == data
    rate = f"{8 * len(blob) / len(data):.3f} bits per byte"
    return f"{len(blob)} bytes", rate, *speeds(len(data), compressing, decompressing)


def as_records(model, data, threads):
    records = data.splitlines()
    blobs, compressing = timed(model.compress_records, records, threads=threads)
    restored, decompressing = timed(model.decompress_records, blobs, threads=threads)
    assert restored == records
    before, after = (sum(map(len, each)) for each in (records, blobs))
    means = (
        f"{len(records)} records of {before / len(records):.1f} bytes in {after / len(records):.1f}"
    )
    return means, *speeds(before, compressing, decompressing)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--levels", type=int, nargs="+", default=[6])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--device")
    parser.add_argument("--lines", action="store_true")
    arguments = parser.parse_args()
    model, seconds = timed(kraft.load_model, arguments.model, device=arguments.device)
    print(f"{model} was ready in {seconds:.1f} s")
    for file in arguments.files:
        data = file.read_bytes()
        if arguments.lines:
            print(file.name, *as_records(model, data, arguments.threads), sep=" | ")
            continue
        xz = lzma.compress(data, preset=9 | lzma.PRESET_EXTREME)
        print(f"{file.name}: {len(data)} bytes, xz {len(xz)}, kraft {len(kraft.compress(data))}")
        for level in arguments.levels:
            cells = whole_file(model, data, level, arguments.threads)
            print(f"{file.name} -{level}", *cells, sep=" | ", flush=True)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")


if __name__ == "__main__":
    main()
