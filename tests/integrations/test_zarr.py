import functools
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import fsspec
import numcodecs
import numpy as np
import pandas as pd
import pytest
import zarr

import kraft
from kraft.integrations.fsspec import register
from kraft.integrations.numcodecs import Kraft
from kraft.integrations.zarr import KraftCodec

ROOT = Path(__file__).parents[2]
FIELD = np.random.default_rng(0).normal(size=(150, 170)).cumsum(0).cumsum(1).round(1)


def stored_size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def run(tmp_path):
    """Run a script that never imports kraft, with the entry points that pyproject.toml declares."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    info = tmp_path / "kraft-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: kraft\nVersion: 0\n")
    lines = [f"[{group}]\nkraft = {points['kraft']}\n" for group, points in groups.items()]
    (info / "entry_points.txt").write_text("".join(lines))
    np.save(tmp_path / "field.npy", FIELD)

    def run(script):
        (tmp_path / "script.py").write_text(script)
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, [ROOT / "src", tmp_path]))
        }
        result = subprocess.run(
            [sys.executable, "script.py"],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == 0, result.stderr

    return run


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", ">f4", "i2", "?", "c16", "M8[s]"])
@pytest.mark.parametrize(
    "options",
    [
        {"serializer": KraftCodec(), "compressors": None},
        {"serializer": KraftCodec(1), "compressors": None, "shards": (200, 100)},
        {"zarr_format": 2, "compressors": Kraft()},
    ],
    ids=["format 3", "shards", "format 2"],
)
def test_chunks_are_written_changed_and_read(options, dtype, order):
    data = FIELD.astype("i8").astype(dtype) if dtype[0] == "M" else FIELD.astype(dtype)
    layout = {"order": order} if "zarr_format" in options else {"config": {"order": order}}
    array = zarr.create_array(
        {}, shape=data.shape, dtype=dtype, chunks=(100, 100), **layout, **options
    )
    array[:] = data
    array[90:110, 5] = data[90:110, 5] = data[0, 0]
    assert np.array_equal(array[:], data)


def test_both_formats_are_found_by_name_and_beat_the_default(run, tmp_path):
    run("""
import numcodecs, numpy as np, zarr
field = np.load("field.npy")
zarr.create_array("3", data=field, serializer={"name": "kraft"}, compressors=None)
zarr.create_array("2", data=field, zarr_format=2, compressors={"id": "kraft", "level": 3})
zarr.create_array("default", data=field)
assert all(np.array_equal(zarr.open_array(name)[:], field) for name in "23")
""")
    codecs = json.loads((tmp_path / "3/zarr.json").read_text())["codecs"]
    assert codecs == [{"name": "kraft", "configuration": {"level": 6}}]
    assert (
        max(stored_size(tmp_path / name) for name in "23") < stored_size(tmp_path / "default") / 2
    )


def test_dask_writes_and_reads_on_two_worker_processes(run, tmp_path):
    run("""
import dask, dask.array as da, numpy as np, os, sys, zarr
from distributed import Client, LocalCluster

def used_kraft():
    return os.getpid(), "kraft.models.arrays.codec" in sys.modules

if __name__ == "__main__":
    field = np.load("field.npy")
    stored = zarr.create_array(
        "a", shape=field.shape, dtype="f8", chunks=(30, 50),
        serializer={"name": "kraft"}, compressors=None,
    )
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client, dask.config.set({"array.chunk-size": 12_000}):
        da.from_array(field, chunks=(30, 50)).to_zarr(stored)
        assert np.array_equal(da.from_zarr("a").compute(), field)
        workers = dict(client.run(used_kraft).values())
    assert list(workers.values()) == [True, True] and os.getpid() not in workers
""")
    chunk = kraft.decompress_array((tmp_path / "a/c/1/2").read_bytes())
    assert np.array_equal(chunk, FIELD[30:60, 100:150])


def test_a_damaged_or_foreign_chunk_is_an_error(tmp_path):
    array = zarr.create_array(tmp_path, data=FIELD, serializer=KraftCodec(), compressors=None)
    chunk = tmp_path / "c/0/0"
    foreign = FIELD.T, FIELD[1:], FIELD.astype("c16")
    for wrong in chunk.read_bytes()[:-3], *map(kraft.compress_array, foreign):
        chunk.write_bytes(wrong)
        with pytest.raises(kraft.KraftError):
            array[:]


SCALED = {"offset": 3, "scale": 10, "dtype": "f8"}
FILTERS = {
    "bitround": ("f4", [("bitround", {"keepbits": 7})]),
    "delta": ("i4", [("delta", {"dtype": "i4"})]),
    "narrow delta": ("i4", [("delta", {"dtype": "i4", "astype": "i2"})]),
    "scaled": ("f8", [("fixedscaleoffset", SCALED)]),
    "packed": ("f8", [("fixedscaleoffset", SCALED | {"astype": "i2"}), ("delta", {"dtype": "i2"})]),
    "rounded delta": ("f4", [("bitround", {"keepbits": 7}), ("delta", {"dtype": "i4"})]),
    "quantize": ("f8", [("quantize", {"digits": 1, "dtype": "f8", "astype": "f4"})]),
    "astype": ("f8", [("astype", {"encode_dtype": "f4", "decode_dtype": "f8"})]),
    "packbits": ("?", [("packbits", {})]),
}


@pytest.mark.filterwarnings("ignore:Numcodecs codecs")
@pytest.mark.parametrize(("dtype", "filters"), FILTERS.values(), ids=FILTERS)
def test_chunks_are_read_behind_any_filter(tmp_path, dtype, filters):
    data = FIELD[:30, :40].astype(dtype)
    codecs = [numcodecs.get_codec({"id": name, **settings}) for name, settings in filters]
    filtered = functools.reduce(lambda chunk, codec: codec.encode(chunk), codecs, data)
    expected = functools.reduce(lambda chunk, codec: codec.decode(chunk), codecs[::-1], filtered)
    named = [{"name": f"numcodecs.{name}", "configuration": each} for name, each in filters]
    zarr.create_array(tmp_path, data=data, filters=named, serializer=KraftCodec(), compressors=None)
    assert np.array_equal(zarr.open_array(tmp_path)[:], expected.reshape(data.shape))
    # Release 0.1.0 stored a chunk just as the filters gave it.
    (tmp_path / "c/0/0").write_bytes(kraft.compress_array(filtered))
    assert np.array_equal(zarr.open_array(tmp_path)[:], expected.reshape(data.shape))


def test_bad_settings_are_refused_when_the_array_is_made():
    with pytest.raises(ValueError, match="level"):
        KraftCodec(10)
    with pytest.raises(ValueError, match=r"fixed width|vlen|VLen"):
        zarr.create_array({}, shape=3, dtype=str, serializer=KraftCodec())


def test_numcodecs_takes_plain_bytes_and_fills_a_buffer():
    codec, text = Kraft(), b"\x93NUMPY is not an array here\0\0"
    assert bytes(codec.decode(codec.encode(text))) == text
    assert bytes(codec.decode(codec.encode(b""))) == b""
    out = np.empty_like(FIELD)
    codec.decode(codec.encode(FIELD.view(np.dtype("f8", metadata={"unit": "m"}))), out)
    assert np.array_equal(out, FIELD)


def test_fsspec_infers_the_compression_from_the_name(tmp_path):
    register()
    path, table = tmp_path / "table.csv.kft", pd.DataFrame(FIELD[:20, :3], columns=list("abc"))
    with fsspec.open(path, "wt", compression="infer") as file:
        table.to_csv(file, index=False)
    assert kraft.decompress(path.read_bytes()).startswith(b"a,b,c")
    with fsspec.open(path, "rt", compression="kraft") as file:
        assert pd.read_csv(file).equals(table)
    memory = fsspec.filesystem("memory")
    with memory.open("a.kft", "wb", compression="infer") as file:
        file.write(b"abc")
    assert kraft.decompress(memory.cat("a.kft")) == b"abc"
