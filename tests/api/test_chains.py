"""Bases that are archives, and chains of them."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from archives import flipped, noise
from safetensors.torch import save
from weights import matrix, safetensors, saved, tar_of, torch_zip, tuned

import kraft
from kraft.container.reader import BlockDecoder
from kraft.container.resources import Resources
from kraft.encoder.writer import FrameWriter
from kraft.formats import bases, cutter
from kraft.formats.bases import Base

WEIGHTS = {f"layer{n}": matrix(64, 96, n) for n in range(4)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, small_blocks):
    monkeypatch.chdir(tmp_path)


def written(name, data):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(data)
    return name


def dump(night):
    return noise(20_000)[: 100 * night] + noise(9, night) + noise(20_000)[100 * night :]


def weights(night):
    return {name: tuned(values, night + 1) for name, values in WEIGHTS.items()}


VERSIONS = {
    "bytes": dump,
    "tensors": lambda night: safetensors(weights(night)),
    "torch": lambda night: torch_zip({k: torch.from_numpy(v) for k, v in weights(night).items()}),
    "tar": lambda night: tar_of({"dump": dump(night), "model": safetensors(weights(night))}),
}


def chain_of(version, length):
    chain = []
    for night in range(length):
        chain.insert(0, written(f"{night}.kft", kraft.compress(version(night), base=chain)))
    return chain


@pytest.mark.parametrize("kind", VERSIONS)
@pytest.mark.parametrize("smallest_mapped", [1, 1 << 30])
def test_a_delta_against_a_chain_is_that_against_the_file(kind, smallest_mapped, monkeypatch):
    monkeypatch.setattr(bases, "_SMALLEST_MAPPED", smallest_mapped)
    version = VERSIONS[kind]
    chain = chain_of(version, 3)
    blob = kraft.compress(version(3), base=chain, threads=3)
    assert blob == kraft.compress(version(3), base=written("plain", version(2)))
    assert len(blob) < 0.9 * len(kraft.compress(version(3)))
    assert kraft.decompress(blob, base=chain, threads=3) == version(3)
    assert kraft.decompress(Path("1.kft").read_bytes(), base=chain) == version(1)


def test_a_long_chain_is_unpacked_once_and_two_links_at_a_time(monkeypatch):
    chain = []
    for night in range(70):
        delta = kraft.compress(
            dump(night), base=written("plain", dump(night - 1)) if night else None
        )
        chain.insert(0, written(f"{night}.kft", delta))
    made, most_open, make = [], [], tempfile.TemporaryFile

    def spy():
        made.append(make())
        most_open.append(sum(not each.closed for each in made))
        return made[-1]

    monkeypatch.setattr("kraft.api.bases.tempfile.TemporaryFile", spy)
    assert kraft.decompress(delta, base=chain[1:]) == dump(69)
    assert len(made) == 69 and max(most_open) == 2


def test_tensors_come_from_a_compressed_base_by_seeking(monkeypatch):
    monkeypatch.setattr(cutter, "_TYPED_BLOCK", 1)
    chain = chain_of(VERSIONS["tensors"], 2)
    decoded, decode = [], BlockDecoder.decode
    monkeypatch.setattr(BlockDecoder, "decode", lambda *x: decoded.append(x[1]) or decode(*x))
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    found = kraft.read_tensor(chain[0], "layer3", base=chain[1:], threads=1)
    assert np.array_equal(found, weights(1)["layer3"])
    assert len(decoded) == 2 * 3  # In each: the header, the block after it, and the tensor.


@pytest.mark.parametrize("kind", ["bytes", "tensors"])
def test_a_missing_or_damaged_link_is_named(kind):
    latest, *chain = chain_of(VERSIONS[kind], 4)
    blob = Path(latest).read_bytes()
    with pytest.raises(
        kraft.BaseError, match=r"^the base '1\.kft' .* needs a base .*none was given"
    ):
        kraft.decompress(blob, base=chain[:2])
    with pytest.raises(kraft.BaseError, match=r"^the base '2\.kft' .* needs a base .*'0\.kft'"):
        kraft.decompress(blob, base=chain[::2])
    with pytest.raises(kraft.BaseError, match="'lost' was not found"):
        kraft.decompress(blob, base=[*chain[:2], "lost"])
    written("0.kft", flipped(Path("0.kft").read_bytes(), 3000))
    with pytest.raises(kraft.BaseError, match=r"^the base '0\.kft' .* is damaged"):
        kraft.decompress(blob, base=chain)


def shards(folder, night, base=None):
    for name, values in weights(night).items():
        written(f"{folder}/{name}.kft", kraft.compress(safetensors({name: values}), base=base))
    written(f"{folder}/config.json.kft", kraft.compress(b"{}"))
    return folder


def test_a_chain_of_folders_of_compressed_shards():
    chain = [shards("tue", 1, shards("mon", 0)), "mon"]
    written("tue/layer0", safetensors({"layer0": weights(1)["layer0"]}))
    data = safetensors(weights(2))
    blob = kraft.compress(data, base=chain)
    assert blob == kraft.compress(data, base=written("plain", safetensors(weights(1))))
    assert kraft.decompress(blob, base=chain) == data
    with pytest.raises(kraft.BaseError, match=r"the base 'tue/layer.\.kft' .* none was given"):
        kraft.decompress(blob, base="tue")


def as_before(data, base):
    """As 0.1.0 wrote it, which took an archive for any other file."""
    parts = []
    writer = FrameWriter(parts.append, 6, Resources(base=Base(base)))
    writer.finish(memoryview(data))
    assert writer.uses_base
    return b"".join(parts)


@pytest.mark.parametrize("length", [None, 9000])
def test_a_delta_against_the_bytes_of_an_archive_still_decodes(length):
    stored = kraft.compress(dump(0))[:length]
    blob = as_before(stored + b"more", written("old.kft", stored))
    assert kraft.decompress(blob, base="old.kft") == stored + b"more"


def test_a_delta_against_the_shards_below_an_archive_still_decodes():
    written("run/other.kft", kraft.compress(safetensors({"other": matrix(40, 40)})))
    written("run/start/model", safetensors(weights(0)))
    data = safetensors(weights(1))
    assert kraft.decompress(as_before(data, "run"), base="run") == data


def archive_of(data):
    return io.BytesIO(kraft.compress(data))


def test_a_whole_checkpoint_is_decoded_once(monkeypatch):
    latest, *chain = chain_of(VERSIONS["torch"], 2)
    loaded = kraft.load_tensors(latest, base=chain)
    assert all(np.array_equal(loaded[name], values) for name, values in weights(1).items())
    assert all(each.flags.writeable and each.flags.aligned for each in loaded.values())
    decoded, decode = [], BlockDecoder.decode
    monkeypatch.setattr(BlockDecoder, "decode", lambda *x: decoded.append(x[1]) or decode(*x))
    assert list(kraft.load_tensors(chain[0])) == list(WEIGHTS)
    assert sum(each.head.size for each in decoded) == len(VERSIONS["torch"](0))


@pytest.mark.parametrize("store", [save, torch_zip])
def test_pytorch_gets_its_own_types(store):
    values = torch.from_numpy(matrix(8, 6))
    types = torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.half, torch.bool
    state = {str(each): values.to(each) for each in types}
    state |= {"scalar": torch.tensor(2.5).bfloat16(), "empty": torch.zeros(0, 3).bfloat16()}
    if store is torch_zip:
        state |= {"turned": state["torch.bfloat16"].T, "negated": values.bfloat16()._neg_view()}
    loaded = kraft.load_tensors(archive_of(store(state)), framework="torch")
    assert {k: (v.dtype, v.tolist()) for k, v in loaded.items()} == {
        k: (v.dtype, v.float().tolist()) for k, v in state.items()
    }
    assert kraft.load_tensors(archive_of(store(state)))["torch.bfloat16"].dtype == np.float32


def test_what_cannot_be_loaded_is_named():
    with pytest.raises(kraft.MissingTensorError, match=r"'text\.kft': it holds no tensors"):
        kraft.load_tensors(written("text.kft", kraft.compress(b"text")))
    with pytest.raises(kraft.MissingTensorError, match="'layer3'"):
        kraft.load_tensors(archive_of(safetensors(WEIGHTS)[:-1]))
    with pytest.raises(kraft.ArrayError, match="PyTorch cannot hold"):
        kraft.load_tensors(archive_of(saved(np.savez, a=np.zeros(99, "M8[s]"))), framework="torch")
    repeated = {str(n): torch.zeros(1).expand(1 << 20) for n in range(99)}
    with pytest.raises(kraft.LimitError):
        kraft.load_tensors(archive_of(torch_zip(repeated)), memory_limit=50 << 20)
    with pytest.raises(ValueError, match="framework"):
        kraft.load_tensors("text.kft", framework="jax")
