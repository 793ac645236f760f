import io
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
from archives import BLOCK, noise, prose
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from weights import bytes_by_codec, matrix, safetensors, saved, stored_as, tar_of, torch_zip, tuned

import kraft
from kraft.api.bases import resources_with
from kraft.encoder import base_use
from kraft.encoder.writer import FrameWriter
from kraft.formats import tensors
from kraft.models.piece import Codec

BASE = {f"model.layer{n}.weight": matrix(128, 96, n) for n in range(3)}
TUNED = {name: tuned(values) for name, values in BASE.items()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tensors, "_SLAB", 1 << 15)


def written(data, name="base"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(data)
    return name


def as_type(dtype, arrays):
    return safetensors({name: stored_as(dtype, values) for name, values in arrays.items()})


def delta(data, base):
    blob = kraft.compress(data, base=base)
    assert kraft.decompress(blob, base=base) == data
    return blob


def saving(data, base):
    return len(kraft.compress(data)) - len(delta(data, base))


@pytest.mark.parametrize("before", ["BF16", "F16", "F32"])
@pytest.mark.parametrize("after", ["BF16", "F16", "F32"])
def test_a_fine_tune_saves_four_bits_a_weight_in_any_types(before, after):
    assert saving(as_type(after, TUNED), written(as_type(before, BASE))) > 3 * 128 * 96 * 4 / 8


def test_frozen_tensors_cost_almost_nothing_even_if_widened():
    base = written(as_type("F16", BASE))
    assert len(delta(as_type("F32", {k: v.astype("f2") for k, v in BASE.items()}), base)) < 1000


def test_a_grown_vocabulary_and_new_tensors():
    name = "model.layer0.weight"
    grown = TUNED | {name: np.concatenate([TUNED[name], matrix(99, 96, 7)]), "new": matrix(99, 99)}
    base = written(safetensors(BASE))
    assert saving(safetensors(grown), base) > 0.9 * saving(safetensors(TUNED), base)


def test_names_match_under_another_prefix_and_in_another_format():
    import torch

    state = {"module." + name[6:]: torch.from_numpy(values) for name, values in TUNED.items()}
    base = written(safetensors(BASE))
    assert saving(torch_zip({"state_dict": state}), base) > 0.9 * saving(safetensors(TUNED), base)


def test_only_the_tensors_that_gain_use_their_base():
    import torch

    def checkpoint(weights, seed):
        moments = {"state": {0: {"exp_avg": torch.from_numpy(matrix(128, 96, seed))}}}
        return torch_zip({"model": {"w": torch.from_numpy(weights)}, "optimizer": moments})

    weights = matrix(128, 96)
    blob = delta(checkpoint(tuned(weights), 5), written(checkpoint(weights, 6)))
    assert bytes_by_codec(blob)[Codec.TENSOR_DELTA] == weights.nbytes


@pytest.mark.parametrize(("dtype", "kind"), [("I8", "i1"), ("I64", "<i8"), ("F64", "<f8")])
def test_other_types_are_subtracted(dtype, kind):
    values = np.frombuffer(noise(40_000), kind)
    changed = values.view(f"i{values.itemsize}") + (np.arange(len(values)) % 3 - 1).astype("i1")
    before, after = (safetensors({"a": (dtype, e.shape, e.tobytes())}) for e in (values, changed))
    assert len(delta(after, written(before))) < 0.3 * len(after)


def test_an_array_given_its_base():
    values = matrix(200, 200)
    assert saving(saved(np.save, tuned(values)), written(saved(np.save, values))) > 20_000


def test_a_base_still_serves_when_it_is_sharded_anew_and_renamed():
    data = safetensors(TUNED)
    blob = delta(data, written(safetensors(BASE)))
    for number, values in enumerate(reversed(BASE.values())):
        written(safetensors({f"other{number}": values}), f"shards/{number}.safetensors")
    written(b"{}", "shards/config.json")
    assert kraft.decompress(blob, base="shards") == data
    found = kraft.read_tensor(io.BytesIO(blob), "model.layer1.weight", base="shards")
    assert np.array_equal(found, TUNED["model.layer1.weight"])


def test_the_wrong_or_a_missing_base_is_named():
    blob = delta(safetensors(TUNED), written(safetensors(BASE)))
    for base, reason in [
        (None, "none was given"),
        (written(safetensors(TUNED), "tuned"), "'tuned' has other values"),
        (written(b"text", "text"), "'text' has no such tensor"),
    ]:
        with pytest.raises(kraft.BaseError, match=rf"'model\.layer\d\.weight' \(hash .*{reason}"):
            kraft.decompress(blob, base=base)
    for path in "mistyped", "":
        with pytest.raises(kraft.BaseError, match="not found"):
            kraft.compress(b"", base=path)
    with pytest.raises(kraft.BaseError, match="holds no checkpoint"):
        kraft.compress(b"", base=Path(written(b"text", "folder/notes")).parent)


def dump(edits):
    draw = random.Random(0)
    row = "INSERT INTO t VALUES ({}, '{}', {});\n".format
    rows = [row(n, prose(30, n % 50).decode(), draw.getrandbits(40)) for n in range(3000)]
    for _ in range(edits):
        place = draw.randrange(len(rows))
        changed = rows[place][:-9] + f"{draw.randrange(999)});\n"
        rows[place : place + 1] = draw.choice([[], [changed], [changed, rows[place]]])
    return "".join(rows).encode()


def test_an_edited_dump_costs_a_few_bytes_an_edit():
    assert len(delta(dump(200), written(dump(0)))) < 200 * 9


def test_matches_from_a_base_serve_every_reader(small_blocks):
    data, base = dump(50), written(dump(0))
    with kraft.open("delta.kft", "wb", base=base) as file:
        file.write(data)
    blob = Path("delta.kft").read_bytes()
    assert blob == delta(data, base)
    assert kraft.Decompressor(base=base).decompress(blob) == data
    with kraft.open("delta.kft", base=base) as file:
        file.seek(150_000)
        assert file.read(99) == data[150_000:150_099]
    for other in None, written(dump(0)[:-1] + b"!", "other"):
        with pytest.raises(kraft.BaseError, match=rf"a base file of {len(dump(0))} bytes \(hash"):
            kraft.decompress(blob, base=other)


@settings(deadline=None, max_examples=60, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 3000), st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 400))))
def test_any_rearrangement_of_a_base_is_restored(size, parts):
    base = (noise(700) + bytes(800) + prose(1500))[:size]
    delta(b"".join(base[at : at + length] + noise(at % 3) for at, length in parts), written(base))


def test_a_tar_takes_both_bytes_and_tensors_from_its_base():
    def bundle(arrays):
        return tar_of({"notes": noise(30_000), "model": safetensors(arrays)})

    assert saving(bundle(TUNED), written(bundle(BASE))) > 45_000


def test_a_zip_takes_its_unchanged_members_from_its_base():
    def archive(last):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as members:
            for number, text in enumerate([prose(90_000), prose(90_000, 1), last]):
                members.writestr(zipfile.ZipInfo(str(number)), text, zipfile.ZIP_DEFLATED)
        return file.getvalue()

    assert len(delta(archive(b"new"), written(archive(b"old")))) < 300


def test_an_unused_base_is_not_needed():
    data = prose(5000)
    assert kraft.decompress(delta(data, written(noise(5000)))) == data


def needs_base(data, base, threads=1):
    """Also checks that the writer says so, and that a base that is left out leaves no trace."""
    parts = []
    writer = FrameWriter(parts.append, 6, resources_with(threads, base=base))
    writer.write(memoryview(data))
    writer.finish()
    blob = b"".join(parts)
    assert blob == delta(data, base)
    assert writer.uses_base == (blob != kraft.compress(data))
    return writer.uses_base


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("blocks", [1, 6])
@pytest.mark.parametrize("place", [0, 0.9])
@pytest.mark.parametrize(("share", "needed"), [(0.008, False), (0.015, True)])
def test_a_base_must_save_one_percent(small_blocks, threads, blocks, place, share, needed):
    data = noise(blocks * BLOCK)
    base = written(data[int(place * len(data)) :][: int(share * len(data))])
    assert needs_base(data, base, threads) == needed


def test_a_base_of_what_costs_nothing_anyway_is_left_out():
    assert not needs_base(bytes(1 << 20) + noise(90_000), written(bytes(1 << 20)))


def test_a_tensor_delta_must_save_one_percent():
    small, large = matrix(32, 32), matrix(700, 700, 1)
    base = written(safetensors({"small": small}))
    assert needs_base(safetensors({"small": small}), base)
    assert not needs_base(safetensors({"small": small, "large": large}), base)


def test_few_blocks_wait_for_the_decision_and_a_late_gain_counts(small_blocks, monkeypatch):
    monkeypatch.setattr(base_use, "HELD_BYTES", 4 * BLOCK)
    data, parts = noise(30 * BLOCK), []
    base = written(data[:200] + data[-5 * BLOCK :])
    writer = FrameWriter(parts.append, 6, resources_with(1, base=base))
    writer.write(memoryview(data[: 20 * BLOCK]))
    assert sum(map(len, parts)) > 15 * BLOCK and not writer.uses_base
    writer.write(memoryview(data[20 * BLOCK :]))
    writer.finish()
    assert sum(map(len, parts)) < 25.1 * BLOCK
    assert kraft.decompress(b"".join(parts), base=base) == data


def test_the_base_is_never_opened_for_writing():
    with pytest.raises(kraft.BaseError, match="the output is the base"):
        kraft.open(written(b"precious"), "wb", base="./base")
    assert Path("base").read_bytes() == b"precious"
