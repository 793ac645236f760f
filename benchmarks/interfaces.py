"""Every feature through every interface, from 1 kB to 1 GB, and on 2,000 small files.

    pip install ".[bench]"
    python benchmarks/interfaces.py [FEATURE...] [--largest BYTES]

Each run goes from file to file, by the clock, on one thread at the default level, and is restored
and compared. It has a process of its own, whose peak memory includes Python and Numba. All but the
command have their kernels loaded, and short runs are the best of a few.
"""

import argparse
import filecmp
import functools
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import workloads
from contenders import best_of_a_few
from measuring import print_table
from scale import COMMAND, MB, run

import kraft

SMALL_CALL, ORDINARY_CALL, SMALL_FILES = 256, 1 << 16, 2000


def parts_of(file, size):
    return iter(functools.partial(file.read, size), b"")


class Interface:
    """`pack` and `unpack` go from one open file to another."""

    def __init__(self, model):
        self.model = model and kraft.load_model(model)
        self.options = {"threads": 1, "model": self.model}


class OneShot(Interface):
    def pack(self, source, target):
        target.write(kraft.compress(source.read(), **self.options))

    def unpack(self, source, target):
        target.write(kraft.decompress(source.read(), **self.options))


class FileObject(Interface):
    def pack(self, source, target):
        with kraft.open(target, "wb", **self.options) as file:
            for part in parts_of(source, SMALL_CALL):
                file.write(part)

    def unpack(self, source, target):
        with kraft.open(source, **self.options) as file:
            target.writelines(parts_of(file, SMALL_CALL))


class Lines(Interface):
    def pack(self, source, target):
        with kraft.open(target, "wt", encoding="ascii", **self.options) as file:
            file.writelines(map(bytes.decode, source))

    def unpack(self, source, target):
        with kraft.open(source, "rt", encoding="ascii", **self.options) as file:
            target.writelines(map(str.encode, file))


class Incremental(Interface):
    def pack(self, source, target):
        compressor = kraft.Compressor(**self.options)
        target.writelines(map(compressor.compress, parts_of(source, ORDINARY_CALL)))
        target.write(compressor.flush())

    def unpack(self, source, target):
        decompressor = kraft.Decompressor(**self.options)
        while not decompressor.eof:
            part = source.read(ORDINARY_CALL) if decompressor.needs_input else b""
            target.write(decompressor.decompress(part, ORDINARY_CALL))


class Records(Interface):
    """A record for each line, after a byte for its length."""

    def pack(self, source, target):
        while lines := source.readlines(MB):
            blobs = self.model.compress_records(lines, threads=1)
            target.writelines(bytes([len(blob)]) + blob for blob in blobs)

    def unpack(self, source, target):
        blobs = [source.read(length[0]) for length in parts_of(source, 1)]
        target.writelines(self.model.decompress_records(blobs, threads=1))


class Array(Interface):
    def pack(self, source, target):
        target.write(kraft.compress_array(np.load(source), threads=1))

    def unpack(self, source, target):
        np.save(target, kraft.decompress_array(source.read(), threads=1))


class Zarr(Interface):
    """Chunks of 2 MB, in a folder beside the packed file."""

    ROWS = 250

    def __init__(self, model):
        import zarr

        self.zarr = zarr
        zarr.config.set({"async.concurrency": 1})

    def pack(self, source, target):
        grid = np.load(source.name, mmap_mode="r")
        self.zarr.create_array(
            f"{target.name}.zarr",
            shape=grid.shape,
            dtype=grid.dtype,
            chunks=(min(self.ROWS, len(grid)), grid.shape[1]),
            serializer={"name": "kraft"},
            compressors=None,
            overwrite=True,
        )[:] = grid

    def unpack(self, source, target):
        np.save(target, self.zarr.open_array(f"{source.name}.zarr")[:])


class Image(Interface):
    def pack(self, source, target):
        _, width, height, _ = source.readline().split()
        pixels = np.frombuffer(source.read(), np.uint8).reshape(int(height), int(width), 3)
        target.write(kraft.compress_image(pixels, threads=1))

    def unpack(self, source, target):
        pixels = kraft.decompress_array(source.read(), threads=1)
        target.write(b"P6 %d %d 255\n" % pixels.shape[1::-1] + pixels.tobytes())


FOR_ANY_FILE = {
    "command": None,
    "one-shot": OneShot,
    "file object": FileObject,
    "incremental": Incremental,
}
# For each feature: its data, the largest size that its speed allows, and its own interfaces.
FEATURES = {
    "text": (workloads.text, 20 * MB, {}),
    "log": (workloads.log, 1000 * MB, {}),
    "table": (workloads.events, 200 * MB, {"lines": Lines}),
    "folder": (workloads.folder, 100 * MB, {}),
    "document": (workloads.document, 10 * MB, {}),
    "mail": (workloads.mail, 40 * MB, {}),
    "jpeg": (workloads.jpeg, 10 * MB, {}),
    "sound": (workloads.sound, 40 * MB, {}),
    "noise": (workloads.noise, 1000 * MB, {}),
    "checkpoint": (workloads.checkpoint, 1000 * MB, {}),
    "array": (workloads.array, 1000 * MB, {"compress_array": Array, "Zarr": Zarr}),
    "image": (workloads.image, 10 * MB, {"compress_image": Image}),
    "trained": (workloads.events, 10 * MB, {"records": Records}),
}


def apart(function, *arguments):
    """Call `function` in a fork, so that this process stays small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def make(workload, size, path):
    with path.open("wb") as file:
        file.writelines(workload(size, 0))


def make_small_files(workload, folder):
    folder.mkdir()
    if workload is workloads.text:
        text = b"".join(workload(1000 * SMALL_FILES, 0))
        contents = (text[start : start + 1000] for start in range(0, len(text), 1000))
    else:
        contents = (b"".join(workload(1000, seed)) for seed in range(SMALL_FILES))
    for number, content in enumerate(contents):
        (folder / str(number)).write_bytes(content)


def train(path):
    kraft.train(b"".join(workloads.events(MB, SMALL_FILES)).splitlines(), minutes=0).save(path)


def time_here(kind, way, model, folder, source, target):
    convert = getattr(kind(model), way)

    def once(suffix=""):
        (folder / (target + suffix)).unlink(missing_ok=True)
        start = time.perf_counter()
        with (
            (folder / (source + suffix)).open("rb") as given,
            (folder / (target + suffix)).open("wb") as made,
        ):
            convert(given, made)
        return (time.perf_counter() - start,)

    once(".warm")
    return *best_of_a_few(once), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def command(model, *arguments):
    return [*COMMAND, "-T1", *(["--model", str(model)] if model else []), *arguments]


def measure(kind, model, folder):
    """Seconds and peak memory, to compress and to decompress."""
    ways = []
    for way, flags, *names in ("pack", "-c", "plain", "packed"), ("unpack", "-dc", "packed", "out"):
        if kind:
            ways.append(apart(time_here, kind, way, model, folder, *names))
        else:
            once = functools.partial(run, command(model, flags, names[0]), folder, names[1])
            ways.append(best_of_a_few(once))
    assert filecmp.cmp(folder / "plain", folder / "out", shallow=False)
    return ways


def pair(values):
    return " / ".join(f"{each:,.0f}" if each >= 10 else f"{each:.2g}" for each in values)


def rows_of(feature, limit, model, folder):
    workload, largest, own = FEATURES[feature]
    largest, interfaces, found = min(largest, limit), FOR_ANY_FILE | own, {}
    for size in sorted({1000, MB, largest // 10, largest}):
        apart(make, workload, size, folder / "plain")
        apart(make, workload, min(size, 100_000), folder / "plain.warm")
        found[size] = {name: measure(kind, model, folder) for name, kind in interfaces.items()}
    for name in interfaces:
        tiny, small, tenth, whole = (
            np.array(found[size][name]).T for size in (1000, MB, largest // 10, largest)
        )
        yield [
            f"{feature}, {name}",
            *(pair(1000 * each[0]) for each in (tiny, small)),
            f"{largest // MB:,}",
            pair(largest / MB / whole[0]),
            " / ".join(f"{each:.1f}" for each in whole[0] / tenth[0]),
            *(pair(each[1] / MB) for each in (tenth, whole)),
        ]


def small_files(feature, model, folder):
    apart(make_small_files, FEATURES[feature][0], folder / "files")
    ways = [
        run(command(model, "-r", "--output-dir", "archives", "files"), folder),
        run(command(model, "-dr", "--output-dir", "back", "archives/files"), folder),
    ]
    names = list(map(str, range(SMALL_FILES)))
    assert filecmp.cmpfiles(folder / "files", folder / "back/files", names, False)[0] == names
    return [feature, pair(seconds for seconds, _ in ways)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=", ".join(FEATURES))
    parser.add_argument("--largest", type=int, default=1000 * MB, metavar="BYTES")
    options, rows, batches = parser.parse_args(), [], []
    if unknown := set(options.features) - set(FEATURES):
        parser.error(f"no such feature: {', '.join(unknown)}")
    for feature in options.features or FEATURES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if model := folder / "events.kmodel" if feature == "trained" else None:
                apart(train, model)
            rows += rows_of(feature, options.largest, model, folder)
            batches.append(small_files(feature, model, folder))
    times = ["1 kB, ms", "1 MB, ms", "largest, MB", "MB/s", "time / a tenth's"]
    print_table(["", *times, "peak MB, a tenth", "peak MB"], rows)
    print_table([f"{SMALL_FILES:,} files of 1 kB", "seconds"], batches)


if __name__ == "__main__":
    main()
