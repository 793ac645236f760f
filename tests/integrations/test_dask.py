import os
import signal
import uuid
from pathlib import Path

import dask
import fsspec
import pandas
import pytest
from archives import BLOCK, families, noise, prose, records_of
from distributed import Client, LocalCluster
from fsspec.implementations.memory import MemoryFileSystem
from weights import matrix, safetensors

import kraft
from kraft.encoder.writer import FrameWriter
from kraft.integrations import dask as kraft_dask
from kraft.models.piece import Codec

ROWS = [f'{n},"name, {n % 7}",{n / 4},2024-01-{n % 28 + 1:02},0{n}\n' for n in range(3000)]
TABLE = "".join(["id,name,value,day,code\n", *ROWS]).encode()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, small_blocks):
    monkeypatch.chdir(tmp_path)
    with dask.config.set(scheduler="synchronous"):
        yield


def archived(data, name="a.kft"):
    Path(name).write_bytes(kraft.compress(data))
    return name


@pytest.mark.parametrize("size", [0, 1, BLOCK, BLOCK + 1, 3 * BLOCK])
def test_one_file_gives_an_ordinary_archive_that_is_as_private(size):
    Path("a").write_bytes(noise(size))
    Path("a").chmod(0o640)
    assert kraft_dask.compress(Path("a"), "b", blocksize=BLOCK) == [str(Path("b").absolute())]
    assert kraft.decompress(Path("b").read_bytes()) == noise(size)
    assert (Path("b").stat().st_mode & 0o777, len(list(Path().iterdir()))) == (0o640, 2)


def test_later_parts_of_a_checkpoint_keep_their_model():
    Path("a").write_bytes(data := safetensors({str(n): matrix(64, 96, n) for n in range(6)}))
    kraft_dask.compress("a", "a.kft", blocksize=40_000)
    blob = Path("a.kft").read_bytes()
    assert kraft.decompress(blob) == data and Codec.TENSOR_PLANES in families(blob)
    assert len(blob) < 1.01 * len(kraft.compress(data))


def test_many_files_keep_their_places_and_replace_nothing():
    memory, top = fsspec.filesystem("memory"), f"/{uuid.uuid4().hex}"
    memory.pipe({f"{top}/x/a": b"one", f"{top}/y/a": b"two"})
    paths = kraft_dask.compress(f"memory://{top}/*/a", "out")
    assert [os.path.relpath(each) for each in paths] == ["out/x/a.kft", "out/y/a.kft"]
    assert kraft_dask.read_text("out/*/a.kft").compute() == ["one", "two"]
    with pytest.raises(FileExistsError, match="overwrite=True"):
        kraft_dask.compress(f"memory://{top}/*/a", "out")
    Path("link").symlink_to("out/x/a.kft")
    with pytest.raises(FileExistsError, match="another target"):
        kraft_dask.compress("link", "out/x/a.kft", overwrite=True)
    with pytest.raises(IsADirectoryError):
        kraft_dask.compress("out", "again")


def test_a_source_that_changes_gives_no_archive(monkeypatch):
    Path("a").write_bytes(noise(3 * BLOCK))
    finish = FrameWriter.finish
    monkeypatch.setattr(FrameWriter, "finish", lambda x: (finish(x), os.truncate("a", 9)))
    with pytest.raises(kraft.KraftError, match="changed while it was read"):
        kraft_dask.compress("a", "a.kft", blocksize=BLOCK)
    assert list(Path().iterdir()) == [Path("a")]


@pytest.mark.parametrize(
    "data",
    [
        b"",
        prose(5 * BLOCK),
        b"\n" * (2 * BLOCK + 1),
        *(
            b"a" * (BLOCK + shift) + b"\r\n" + "é".encode() * 2 * BLOCK + b"\nend"
            for shift in (-2, -1, 0)
        ),
    ],
    ids=range(6),
)
def test_each_line_is_in_one_partition(data):
    bag = kraft_dask.read_text(archived(data), blocksize=1)
    assert bag.npartitions == max(-(-len(data) // BLOCK), 1)
    with kraft.open("a.kft", "rt", encoding="utf-8") as file:
        assert bag.compute() == file.readlines()


def test_a_partition_fetches_only_its_own_ranges(monkeypatch):
    data = b"".join(noise(99, n).hex().encode() + b"\n" for n in range(1000))
    url, fetched, real = f"memory://{uuid.uuid4().hex}", [], MemoryFileSystem._open
    fsspec.filesystem("memory").pipe(url, blob := kraft.compress(data))

    def spying(*arguments, **options):
        file = real(*arguments, **options)
        file.read = lambda size: fetched.append(part := type(file).read(file, size)) or part
        return file

    monkeypatch.setattr(MemoryFileSystem, "_open", spying)
    lines = kraft_dask.read_text(url, blocksize=BLOCK).to_delayed()[6].compute()
    assert "".join(lines).encode() in data[6 * BLOCK : 7 * BLOCK + 200] and len(lines) > 80
    assert sum(map(len, fetched)) < 2.2 * len(records_of(blob)[6])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"usecols": ["day", "id"], "parse_dates": ["day"]},
        {"dtype": {"code": str, "id": "float32"}},
        {"dtype": {"code": "category"}},
        {"header": None, "skiprows": 1},
        {"header": 0, "names": list("abcde"), "converters": {"a": len}},
        {"encoding": "utf-8-sig"},
    ],
)
def test_a_table_is_what_pandas_reads(options, monkeypatch):
    monkeypatch.setattr(kraft_dask.tables, "_SAMPLE", 999)
    Path("a").write_bytes(TABLE)
    frame = kraft_dask.read_csv([archived(TABLE)] * 2, blocksize=2 * BLOCK, **options)
    expected = pandas.concat([pandas.read_csv("a", **options)] * 2, ignore_index=True)
    assert frame.npartitions > 4
    assert frame.compute().to_dict("list") == expected.to_dict("list")


def test_a_partition_does_not_guess_anew_from_its_own_first_row(monkeypatch):
    monkeypatch.setattr(kraft_dask.tables, "_SAMPLE", 999)
    start = kraft.compress(b"a,day\n" + b"1,13/01/2024\n" * 99 + b"1,13/01/2024")
    Path("a.kft").write_bytes(start + kraft.compress(b"\n2,01/02/2024\n"))
    with pytest.warns(UserWarning, match="dayfirst"):
        frame = kraft_dask.read_csv("a.kft", blocksize=1, parse_dates=["day"]).compute()
    assert list(frame.day)[99:] == [pandas.Timestamp(2024, 1, 13), pandas.Timestamp(2024, 2, 1)]
    Path("a.kft").write_bytes(start + kraft.compress(b"\n2,3,01/02/2024\n"))
    with pytest.raises(ValueError, match="Expected 2 fields"):
        kraft_dask.read_csv("a.kft", blocksize=1).compute()


def test_mirrored_folders_are_as_private_and_a_pipe_is_not_taken_for_empty():
    for name, mode in {"open": 0o755, "private": 0o700}.items():
        Path(name).mkdir(mode)
        Path(name, "a").write_bytes(b"a")
    kraft_dask.compress("*/a", "out")
    for name in "open", "private":
        assert Path("out", name).stat().st_mode == Path(name).stat().st_mode
    os.mkfifo("pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        kraft_dask.compress("pipe", "pipe.kft")


def test_what_partitions_would_get_wrong_is_an_error(monkeypatch):
    monkeypatch.setattr(kraft_dask.tables, "_SAMPLE", 999)
    quoted = b"a,b\n1,x\n" + b"2,y\n" * 999 + b'3,"' + b"4,z\n" * BLOCK + b'"\n'
    for data in quoted, TABLE + b"x,y,1,,\n":
        with pytest.raises(ValueError, match=r"dtype=.*blocksize=None"):
            kraft_dask.read_csv(archived(data), blocksize=BLOCK).compute()
    assert len(kraft_dask.read_csv(archived(quoted), blocksize=None)) == 1001
    with pytest.raises(ValueError, match="nrows"):
        kraft_dask.read_csv("a.kft", nrows=5)
    with pytest.raises(ValueError, match="cannot be cut"):
        kraft_dask.read_text("a.kft", blocksize=BLOCK, encoding="utf-16")
    Path("a.kft").write_bytes(Path("a.kft").read_bytes()[:-1])
    with pytest.raises(kraft.TruncatedError, match=r"a\.kft"):
        kraft_dask.read_text("a.kft")


def test_a_cluster_outlives_a_worker_that_is_killed(tmp_path):
    Path("a").write_bytes(TABLE)

    def arm():
        """The first worker to get halfway through a part dies there."""
        from kraft.encoder.writer import FrameWriter

        def finish(writer, real=FrameWriter.finish):
            try:
                (tmp_path / "killed").mkdir()
            except FileExistsError:
                return real(writer)
            os.kill(os.getpid(), signal.SIGKILL)

        FrameWriter.finish = finish

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    )
    with cluster, Client(cluster) as client, dask.config.set(scheduler="distributed"):
        assert len(client.run(arm)) == 2
        kraft_dask.compress("a", "a.kft", blocksize=BLOCK)
        assert kraft_dask.read_text("a.kft", blocksize=1).count().compute() == 3001
    assert kraft.decompress(Path("a.kft").read_bytes()) == TABLE
    assert sorted(map(str, Path().iterdir())) == ["a", "a.kft", "killed"]
