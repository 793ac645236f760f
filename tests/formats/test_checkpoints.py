import io
import json
import tarfile
import zipfile

import numpy as np
import pytest
from archives import noise, prose
from weights import bytes_by_codec, matrix, safetensors, saved, stored_as, tar_of, torch_zip

import kraft
from kraft.container.blocks import StoredBlock
from kraft.formats import cutter, npy, tensors
from kraft.formats.catalogue import tensors_of
from kraft.models.piece import Codec
from kraft.models.tensors.elements import ELEMENTS
from kraft.support import spill

WEIGHTS = {f"layer.{n}.weight": stored_as("BF16", matrix(96, 200, n)) for n in range(4)}
CHECKPOINT = safetensors(WEIGHTS)
WEIGHT_BYTES = 4 * 96 * 200 * 2
GRID = np.add.outer(np.arange(90) ** 2, 7 * np.arange(120)).astype("<i4")


@pytest.fixture
def small_slabs(monkeypatch, small_blocks):
    monkeypatch.setattr(tensors, "_SLAB", 1 << 14)
    monkeypatch.setattr(cutter, "_TYPED_BLOCK", 1 << 14)
    monkeypatch.setattr(npy, "LARGEST_PART", 1 << 14)


def few_letters(size, seed):
    """Bytes that tables shorten, and in which no other model finds more."""
    return np.random.default_rng(seed).integers(0, 64, size, "u1").tobytes()


def round_trip(data, level=6):
    blob = kraft.compress(data, level)
    assert kraft.decompress(blob) == data
    assert kraft.open(io.BytesIO(blob)).read() == data
    return blob


def typed_bytes(blob):
    sizes = bytes_by_codec(blob)
    typed = Codec.TENSOR_PLANES, Codec.TENSOR_SCALED, Codec.ARRAY
    return sum(sizes.get(codec, 0) for codec in typed)


def in_parts(data, size):
    compressor = kraft.Compressor()
    parts = [compressor.compress(data[at : at + size]) for at in range(0, len(data), size)]
    return b"".join(parts) + compressor.flush()


@pytest.mark.parametrize("level", [1, 6, 9])
def test_weights_take_their_own_model(level):
    blob = round_trip(CHECKPOINT, level)
    assert typed_bytes(blob) == WEIGHT_BYTES
    assert len(blob) < 0.7 * len(CHECKPOINT)


@pytest.mark.parametrize("level", [6, 9])
@pytest.mark.parametrize("spacing", [{}, {"indent": "\t"}, {"separators": (" ,\r\n", ":  ")}])
def test_every_type_and_shape_is_restored(level, spacing):
    entries = {}
    for dtype, element in ELEMENTS.items():
        for shape in (), (0,), (3, 0, 2), (5,), (2, 3, 31, 33):
            size = int(np.prod(shape)) * element.width
            entries[f"{dtype}{shape}é\ud800"] = dtype, shape, few_letters(size, len(entries))
    for dtype, size in ("F4", 20_000), ("F6_E2M3", 30_000), ("FUTURE", 20_001):
        entries[dtype] = dtype, (200, 200), few_letters(size, size)
    data = safetensors(entries, {"format": "pt", "shape": "[1]"}, **spacing)
    assert typed_bytes(round_trip(data, level)) > 0.95 * sum(len(e[2]) for e in entries.values())


def test_a_file_from_the_safetensors_library_is_read_as_it_reads_it():
    from safetensors.numpy import save

    arrays = {"a": matrix(70, 90), "b": GRID, "c": GRID > 99, "d": matrix(9, 9).astype("f2")}
    arrays |= {"scalar": np.array(3.5), "empty": np.zeros((0, 4), "i1")}
    blob = round_trip(save(arrays))
    assert kraft.list_tensors(io.BytesIO(blob))["b"] == ("I32", (90, 120))
    for name, array in arrays.items():
        np.testing.assert_array_equal(kraft.read_tensor(io.BytesIO(blob), name), array, strict=True)


def _with_header(header):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + noise(5000)


def _entry(**changes):
    return {"a": {"dtype": "F32", "shape": [10, 100], "data_offsets": [0, 4000]} | changes}


IMPOSTORS = [
    *(_with_header(text) for text in [b"{", b"{\xff}", b'{"a":' + b"[" * 100_000, b"{}"]),
    *(_with_header({"a": value}) for value in [None, [], {}, "text"]),
    *(
        _with_header(_entry(**change))
        for change in [
            {"dtype": ["F32"]},
            {"shape": [10, 99]},
            {"shape": [-10, -100]},
            {"shape": [10.0, 100]},
            {"data_offsets": [4000, 0]},
            {"data_offsets": [-100, 3900]},
            {"data_offsets": [0, 4000, 1]},
            {"shape": [1 << 60], "data_offsets": [0, 1 << 62]},
        ]
    ),
    (1 << 31).to_bytes(8, "little") + b"{" + noise(999),
    b"\x93NUMPY",
    b"\x93NUMPY\1\0\x10\0" + noise(999),
    saved(np.save, np.array([None] * 999)),
    saved(np.save, GRID).replace(b"<i4", b"<x4"),
    saved(np.save, GRID)[:-1],
    b"PK\3\4" + noise(999),
    b"PK\3\4\0\0\x08" + bytes(99_999),
    noise(257) + b"ustar" + noise(999),
]


@pytest.mark.parametrize("data", IMPOSTORS, ids=range(len(IMPOSTORS)))
def test_a_file_that_only_looks_like_a_checkpoint_is_plain_bytes(data):
    assert not typed_bytes(round_trip(data))


def test_tensors_that_overlap_or_leave_gaps_are_restored():
    entries = _entry() | {"b": _entry(data_offsets=[400, 4400])["a"]}
    round_trip(_with_header(entries | {"c": _entry(shape=[9], data_offsets=[4500, 4536])["a"]}))


@pytest.fixture(scope="module")
def bundle():
    import torch

    state = {"w": torch.from_numpy(matrix(80, 100)), "step": 3}
    return {
        "notes.txt": prose(3000),
        "x" * 120 + ".bin": CHECKPOINT,
        "empty": b"",
        "grid.npz": saved(np.savez, grid=GRID),
        "state.pt": torch_zip(state),
        "inner.tar": tar_of({"grid.npy": saved(np.save, np.asfortranarray(GRID + 1))}),
    }


@pytest.mark.parametrize("kind", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_of_a_tar_are_known_by_their_content(bundle, kind):
    sizes = bytes_by_codec(round_trip(tar_of(bundle, kind)))
    assert sizes[Codec.TENSOR_PLANES] == WEIGHT_BYTES + 80 * 100 * 4
    assert sizes[Codec.ARRAY] == 2 * GRID.nbytes


@pytest.mark.parametrize("size", [97, 4096, 50_000])
def test_a_pipe_gives_the_same_archive(bundle, small_slabs, size):
    data = tar_of(bundle)
    assert in_parts(data, size) == round_trip(data) == kraft.compress(data, threads=1)


def test_a_file_that_is_cut_or_damaged_anywhere_is_restored(bundle, small_slabs):
    draw = np.random.default_rng(0)
    for whole in tar_of(bundle), bundle["state.pt"], bundle["grid.npz"], CHECKPOINT:
        for place in [*draw.integers(0, 700, 6), *draw.integers(0, len(whole), 3)]:
            for data in whole[:place], whole[:place] + noise(1, int(place)) + whole[place + 1 :]:
                assert kraft.decompress(kraft.compress(data, 1)) == data


def test_a_stream_is_not_held_back(small_slabs):
    compressor = kraft.Compressor(threads=1)
    assert len(compressor.compress(CHECKPOINT[:100_000])) > 50_000


class _Pipe(io.RawIOBase):
    def __init__(self, file):
        self.write, self.read = file.write, file.read


@pytest.mark.parametrize("through", [lambda file: file, _Pipe])
def test_members_of_an_npz_are_read_by_name(through, small_slabs):
    arrays = {
        "grid": GRID,
        "fortran": np.asfortranarray(GRID.reshape(9, 10, 120) / 4),
        "big-endian": GRID.astype(">i8"),
        "records": np.rec.fromarrays([GRID[0], GRID[1] / 8]).view(np.ndarray),
        "dates": GRID.astype("M8[s]"),
        "text": GRID.astype("U5"),
        "scalar": np.array(True),
        "empty": np.zeros((0, 3)),
    }
    blob = round_trip(saved(lambda file: np.savez(through(file), **arrays)))
    assert bytes_by_codec(blob)[Codec.ARRAY] >= 7 * GRID.nbytes
    for name, array in arrays.items():
        assert np.array_equal(kraft.read_tensor(io.BytesIO(blob), name), array)


def test_a_torch_checkpoint_is_understood_without_running_it(tmp_path):
    import torch

    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    flat = torch.from_numpy(matrix(100, 100)).flatten()
    values = {
        "tied": flat,
        "view": flat[200:1200].reshape(10, 100),
        "turned": torch.from_numpy(matrix(70, 80, 1)).bfloat16().T,
        "parameter": torch.nn.Parameter(torch.from_numpy(matrix(70, 80, 2))),
        "fp8": torch.from_numpy(matrix(70, 80, 3)).to(torch.float8_e4m3fn),
    }
    data = torch_zip({"trap": Trap(), "model": values, "moments": [{0: flat.half()}]})
    blob = round_trip(data)
    assert not (tmp_path / "sprung").exists()
    assert typed_bytes(blob) == 100 * 100 * 6 + 70 * 80 * 7
    assert kraft.list_tensors(io.BytesIO(blob))["moments.0.0"] == ("F16", (10_000,))
    for name, tensor in values.items():
        expected = tensor.detach().float()
        assert np.array_equal(
            kraft.read_tensor(io.BytesIO(blob), f"model.{name}"), expected.numpy()
        )


def test_a_pickle_that_holds_itself_ends():
    loop = []
    loop.append((loop, {"key": loop}))
    assert not list(tensors_of(io.BytesIO(torch_zip(loop))))


def test_deflated_members_do_not_hide_stored_ones():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("notes", prose(5000), zipfile.ZIP_DEFLATED)
        archive.writestr("model", CHECKPOINT)
    assert bytes_by_codec(round_trip(file.getvalue()))[Codec.TENSOR_PLANES] == WEIGHT_BYTES


def test_rows_that_came_from_float16_cost_as_much_as_float16():
    wide, narrow = matrix(128, 256), matrix(128, 256, 1).astype("f2")
    mixed = np.concatenate([wide[:50], narrow, wide[50:]], dtype=np.float32)
    apart = round_trip(safetensors({"a": wide, "b": stored_as("F16", narrow)}))
    assert len(round_trip(safetensors({"a": mixed}))) < len(apart) + 100


def test_pruned_weights_cost_little():
    values = matrix(256, 256)
    sparse = values * (np.random.default_rng(1).random(values.shape) < 0.1)
    assert len(round_trip(safetensors({"a": sparse}))) < 0.14 * values.nbytes


@pytest.mark.parametrize("on_disk", [False, True])
def test_tied_tensors_are_stored_once_at_any_distance(small_slabs, monkeypatch, on_disk):
    monkeypatch.setattr(tensors, "TIE_WINDOW", 1 << 14)
    if on_disk:
        monkeypatch.setattr(spill, "LONGEST_IN_MEMORY", 1 << 14)
        monkeypatch.setattr(spill, "_MEMORY_BEFORE_DISK", 1 << 14)
    embedding = matrix(300, 64)
    data = safetensors({"embedding": embedding, **WEIGHTS, "head": embedding})
    blob = round_trip(data)
    assert len(blob) < len(round_trip(safetensors({"embedding": embedding, **WEIGHTS}))) + 500
    assert in_parts(data, 10_000) == blob
    assert np.array_equal(kraft.read_tensor(io.BytesIO(blob), "head"), embedding)


def test_clones_in_a_torch_file_and_files_in_a_tar_are_stored_once(small_slabs, monkeypatch):
    import torch

    once = round_trip(tar_of({"a": CHECKPOINT}))
    assert len(round_trip(tar_of({"a": CHECKPOINT, "b": CHECKPOINT}))) < len(once) + 2000
    monkeypatch.setattr(tensors, "TIE_WINDOW", 1 << 14)
    state = {n: torch.from_numpy(matrix(300 - n % 3, 64, n % 3)) for n in range(4)}
    assert typed_bytes(round_trip(torch_zip(state))) == (300 + 299 + 298) * 64 * 4


def test_tensors_that_differ_in_one_bit_share_the_rest():
    first = matrix(100, 100)
    second = first.copy()
    second.view("u4")[1, 1] ^= 1
    assert typed_bytes(round_trip(safetensors({"a": first, "b": second}))) < 1.01 * first.nbytes


@pytest.mark.parametrize("torch_format", [False, True])
def test_one_tensor_is_read_without_decoding_the_others(small_slabs, monkeypatch, torch_format):
    import torch

    arrays = {f"layer.{n}": matrix(256, 256, n) for n in range(16)}
    state = {name: torch.from_numpy(array) for name, array in arrays.items()}
    blob = kraft.compress(torch_zip(state) if torch_format else safetensors(arrays))
    sizes, literals = [], StoredBlock.literals

    def watched(block, progress):
        sizes.append(block.head.size)
        return literals(block, progress)

    monkeypatch.setattr(StoredBlock, "literals", watched)
    assert np.array_equal(kraft.read_tensor(io.BytesIO(blob), "layer.9"), arrays["layer.9"])
    assert sum(sizes) < 3 * arrays["layer.9"].nbytes
    with pytest.raises(kraft.MissingTensorError, match=r"'layer\.99'"):
        kraft.read_tensor(io.BytesIO(blob), "layer.99")
