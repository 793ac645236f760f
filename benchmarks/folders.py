"""Folders, listings, deltas and Dask. Needs tar and 7-Zip (`7zz`).

python benchmarks/folders.py sizes DIR...     # -a beside tar and 7-Zip; each archive is unpacked
python benchmarks/folders.py peers DIR        # sizes and times beside zstd, 7-Zip and zpaq
python benchmarks/folders.py small DIR        # 50,000 pieces of DIR's files, beside them joined
python benchmarks/folders.py listing          # 10,000 members, and a million
python benchmarks/folders.py workers FILE     # one Dask worker, and two
"""

import argparse
import filecmp
import importlib
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from measuring import best_of, print_table, timed

import kraft
from kraft.container.index import BlockMap
from kraft.container.transport import FileInput

KRAFT = [sys.executable, "-m", "kraft"]


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **{"stdout": subprocess.DEVNULL} | options)


def index_size(archive):
    with archive.open("rb") as file:
        return sum(each.length for each in BlockMap(FileInput(file)).entries if not each.size)


def sizes(options, scratch):
    rows = []
    for number, folder in enumerate(each.resolve() for each in options.paths):
        (own := scratch / str(number)).mkdir()
        ours, seven = own / "a.kft", own / "b.7z"
        run(*KRAFT, options.level, "-a", folder, "-o", ours)
        for order in "none", "name":
            run("tar", "-C", folder.parent, f"--sort={order}", "-cf", own / order, folder.name)
            run(*KRAFT, options.level, own / order)
            run(*KRAFT, "-t", own / f"{order}.kft")
        run("7zz", "a", "-mx9", "-snl", seven, folder)
        run("tar", "-I", " ".join(KRAFT), "-C", own, "-xf", ours)
        run("diff", "-r", "--no-dereference", folder, own / folder.name)
        run("7zz", "t", seven)
        size = ours.stat().st_size
        names = "none", "none.kft", "name.kft", seven.name
        others = (f"{(own / name).stat().st_size:,}" for name in names)
        rows.append([folder.name, *others, f"{size:,}", f"{index_size(ours) / size:.2%}"])
    header = [
        "folder",
        "tar",
        "tar, kraft",
        "sorted tar, kraft",
        "7z -mx9",
        "kraft -a",
        "its index",
    ]
    print_table(header, rows)


def peers(options, scratch):
    """Each on one thread, and unpacked again."""
    folder, kraft_command = options.paths[0].resolve(), " ".join([*KRAFT, "-T1"])
    archive, name, rows = scratch / "archive", folder.name, []
    tar = ["tar", "-f", archive, "-I"]
    commands = {
        "tar, zstd -19": ([*tar, "zstd -19", "-c", name], [*tar, "zstd", "-x"]),
        "7z -mx9": (
            ["7zz", "a", "-t7z", "-mx9", "-mmt1", f"{archive}.7z", name],
            ["7zz", "x", "-mmt1", f"{archive}.7z"],
        ),
        "zpaq -m5": (
            ["zpaq", "a", f"{archive}.zpaq", name, "-m5", "-t1"],
            ["zpaq", "x", f"{archive}.zpaq", "-t1"],
        ),
        "kraft -a": (
            [*KRAFT, "-T1", options.level, "-a", name, "-o", archive],
            [*tar, kraft_command, "-x"],
        ),
    }
    for tool, (pack, unpack) in commands.items():
        (out := scratch / "out").mkdir()
        writing = timed(run, *pack, cwd=folder.parent, stderr=subprocess.DEVNULL)[1]
        reading = timed(run, *unpack, cwd=out, stderr=subprocess.DEVNULL)[1]
        run("diff", "-r", folder, out / name)
        (stored,) = scratch.glob("archive*")
        rows.append([tool, f"{stored.stat().st_size:,}", f"{writing:.1f}", f"{reading:.1f}"])
        stored.unlink()
        shutil.rmtree(out)
    print_table(["", "bytes", "seconds to write", "to read"], rows)


def small(options, scratch):
    files = sorted(each for each in options.paths[0].rglob("*") if each.is_file())
    data = b"".join(each.read_bytes() for each in files)[: 50_000 * options.bytes]
    (scratch / "joined").write_bytes(data)
    for number, start in enumerate(range(0, len(data), options.bytes)):
        (folder := scratch / "files" / f"{number // 100:03}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number:05}.txt").write_bytes(data[start : start + options.bytes])
    rows = []
    for name, arguments in {
        "one file": ["joined"],
        f"{number + 1:,} files": ["-a", "files"],
    }.items():
        _, seconds = timed(run, *KRAFT, options.level, "-T1", *arguments, cwd=scratch)
        rows.append([name, f"{seconds:.1f}", f"{len(data) / seconds / 1e6:.2f}"])
    print_table([f"{len(data):,} bytes", "seconds", "MB/s"], rows)


def listing(options, scratch):
    rows = []
    for count in 10_000, 1_000_000:
        with kraft.open(archive := scratch / f"{count}.kft", "wb", level=1) as file:
            for number in range(count):
                info = tarfile.TarInfo(f"top/folder-{number // 100}/file-{number}.txt")
                info.mtime = 1_700_000_000 + number
                file.write(info.tobuf())
        times = [
            best_of(2, run, *KRAFT, "-l", "--members", archive)[1],
            best_of(2, run, *KRAFT, "-l", "--members", "--json", archive)[1],
            best_of(2, lambda path: len(kraft.list_members(path)), archive)[1],
        ]
        rows.append([f"{count:,}", *(f"{each:.2f}" for each in times)])
    print_table(["members", "-l --members, s", "with --json", "list_members"], rows)


def warm_up(source, level):
    """Import and load what a worker needs, which a long job pays for only once."""
    importlib.import_module("kraft.integrations.dask")
    with source.open("rb") as file:
        kraft.compress(file.read(1 << 21), level)


def workers(options, scratch):
    from distributed import Client, LocalCluster

    from kraft.integrations.dask import compress

    source, level, rows = options.paths[0], -int(options.level), []
    for count in 1, 2:
        cluster = LocalCluster(
            n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        )
        with cluster, Client(cluster) as client:
            client.run(warm_up, source, level)
            archive = scratch / f"{count}.kft"
            _, seconds = timed(compress, source, archive, level=level, blocksize="8MiB")
        rows.append([str(count), f"{seconds:.1f}", f"{archive.stat().st_size:,}"])
    with kraft.open(archive) as file, (scratch / "restored").open("wb") as restored:
        shutil.copyfileobj(file, restored)
    assert filecmp.cmp(source, scratch / "restored", shallow=False)
    print_table(["workers", "seconds", "bytes"], rows)


def main():
    parts = {each.__name__: each for each in (sizes, peers, small, listing, workers)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--level", type=lambda text: f"-{int(text)}", default="6")
    parser.add_argument("--bytes", type=int, default=2000, help="of each small file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[options.part](options, Path(scratch))


if __name__ == "__main__":
    main()
