"""`list_tensors` and `read_tensor` beside `torch.load`."""

import collections
import io
import zipfile

import numpy as np
import pytest
import torch
from weights import matrix, safetensors, saved, tar_of, torch_zip

import kraft
from kraft.formats.catalogue import tensors_of

pytestmark = pytest.mark.filterwarnings("ignore")

REAL = torch.from_numpy(matrix(6, 8))
COMPLEX = torch.complex(REAL, REAL.flip(0))
Pair = collections.namedtuple("Pair", "first second")


def listed(data):
    return kraft.list_tensors(io.BytesIO(kraft.compress(data, 1)))


def assert_reads(data, expected):
    blob = kraft.compress(data, 1)
    shapes = {name: shape for name, (_, shape) in kraft.list_tensors(io.BytesIO(blob)).items()}
    assert shapes == {name: tuple(each.shape) for name, each in expected.items()}
    for name, each in expected.items():
        wanted = (each.float() if each.is_floating_point() else each).numpy(force=True)
        found = kraft.read_tensor(io.BytesIO(blob), name)
        np.testing.assert_array_equal(found, wanted, err_msg=name, strict=True)


@pytest.mark.parametrize("pack", [bytes, lambda data: tar_of({"a": b"text", "b.pt": data})])
def test_every_view_is_what_torch_loads(pack):
    noted = REAL + 1
    noted.note = "text"
    views = {
        "plain": REAL,
        "again": REAL,
        "conjugated": COMPLEX.conj(),
        "adjoint": COMPLEX.mH,
        "negated": COMPLEX.clone().conj().imag,
        "skipping": REAL[1::2, 2:7],
        "repeating": REAL[2].bfloat16().expand(3, 8),
        "overlapping": REAL.flatten().unfold(0, 5, 2),
        "scalar": REAL[3, 3],
        "empty": REAL[4:4],
        "unsigned": torch.arange(9).to(torch.uint16)[2::3],
        "buffer": torch.nn.Buffer(REAL * 2),
        "parameter": torch.nn.Parameter(REAL * 3),
        "noted": noted,
    }
    assert_reads(pack(torch_zip(views)), views)


def test_every_8_bit_float_comes_as_its_value():
    kinds = "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"
    state = {x: torch.arange(256).byte().view(getattr(torch, f"float8_{x}")) for x in kinds}
    assert_reads(torch_zip(state), state)


def test_shared_containers_and_named_tuples_give_every_name():
    layer = {"w": REAL}
    state = {"a": layer, "b": layer, "pair": Pair(REAL, COMPLEX)}
    assert_reads(torch_zip(state), {"a.w": REAL, "b.w": REAL, "pair.0": REAL, "pair.1": COMPLEX})


def test_exponentially_many_names_end(monkeypatch):
    monkeypatch.setattr("kraft.formats.pytorch._MOST_REVISITS", 1000)
    nested = REAL
    for _ in range(60):
        nested = [nested, nested]
    assert "last" in listed(torch_zip({"nested": nested, "last": REAL + 1}))


@pytest.mark.parametrize("pack", [bytes, lambda data: tar_of({"a.pt": data})])
def test_torchscript(pack):
    module = torch.jit.script(torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3)))
    assert_reads(pack(saved(lambda file: torch.jit.save(module, file))), module.state_dict())


def test_a_file_from_a_big_endian_machine():
    file = io.BytesIO()
    original = zipfile.ZipFile(io.BytesIO(torch_zip({"c": COMPLEX, "r": REAL})))
    with zipfile.ZipFile(file, "w") as swapped:
        for name in original.namelist():
            data = b"big" if name.endswith("byteorder") else original.read(name)
            if "/data/" in name:
                data = np.frombuffer(data, "u4").byteswap().tobytes()
            swapped.writestr(name, data)
    assert_reads(file.getvalue(), {"c": COMPLEX, "r": REAL})


UNREADABLE = {
    "complex32": lambda: COMPLEX.to(torch.complex32),
    "qint8": lambda: torch.quantize_per_tensor(REAL, 0.01, 0, torch.qint8),
    "quint8": lambda: torch.quantize_per_channel(
        REAL, torch.ones(6), torch.zeros(6).long(), 0, torch.quint8
    ),
    "quint4x2": lambda: torch.quantize_per_tensor(REAL, 0.01, 0, torch.quint4x2),
    "bits16": lambda: REAL.half().view(torch.bits16),
    "sparse": REAL.to_sparse,
    "sparse_tensor": REAL.to_sparse_csr,
    "meta": lambda: REAL.to("meta"),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_a_type_that_numpy_lacks_is_listed_and_named_in_the_error(kind):
    blob = kraft.compress(torch_zip({"x": UNREADABLE[kind]()}), 1)
    dtype, shape = kraft.list_tensors(io.BytesIO(blob))["x"]
    assert kind in dtype and shape == (6, 8)
    with pytest.raises(kraft.ArrayError, match=kind):
        kraft.read_tensor(io.BytesIO(blob), "x")


@pytest.mark.parametrize("dtype", ["F4", "FUTURE"])
def test_such_a_type_of_safetensors_is_named(dtype):
    blob = kraft.compress(safetensors({"x": (dtype, (16,), bytes(8))}), 1)
    with pytest.raises(kraft.ArrayError, match=dtype):
        kraft.read_tensor(io.BytesIO(blob), "x")


def test_a_base_keeps_the_sizes_that_old_deltas_name():
    base = torch_zip({"x": COMPLEX.to(torch.complex32)})
    assert [each.size for each in tensors_of(io.BytesIO(base))] == [48]


def test_a_name_that_recurs_is_listed_as_it_is_read():
    data = tar_of({"a.pt": torch_zip({"w": REAL}), "b.pt": torch_zip({"w": REAL[0]})})
    assert_reads(data, {"w": REAL})
