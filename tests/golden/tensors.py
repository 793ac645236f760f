"""The four tensor families with each element, and a base in each format that can hold one."""

import itertools
import tempfile

import numpy as np
from archives import noise
from golden.parts import Golden, as_array, compressed, of_pieces
from golden.reading import path_of
from weights import bytes_by_codec, matrix, safetensors, saved, stored_as, tar_of, torch_zip, tuned

import kraft
from kraft.formats.bases import Base
from kraft.formats.tensors import Tensor
from kraft.models.piece import Codec
from kraft.models.tensors import deltas, planes, scaled
from kraft.models.tensors.elements import BFLOAT16_IN_32, ELEMENTS, FLOAT16_IN_32, Element

FLOATS = "BF16", "F16", "F32"
EDGES = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-40, -3e-8, 6e-6, 65520, -3.4e38, 1 + 2**-8]


def _with_edges(values):
    values = values.copy()
    values.flat[5 : 5 + len(EDGES)] = EDGES
    return values


def _bytes_as(dtype, values):
    with np.errstate(over="ignore"):
        return stored_as(dtype, values)[2]


def _floats(values):
    """The bytes of `values` as each element that is a float."""
    stored = {ELEMENTS[dtype]: _bytes_as(dtype, values) for dtype in FLOATS}
    halves = np.frombuffer(stored[ELEMENTS["F16"]], "<f2")
    return stored | {
        BFLOAT16_IN_32: (values.view("u4") & 0xFFFF0000).tobytes(),
        FLOAT16_IN_32: np.nan_to_num(halves).astype("<f4").tobytes(),
        Element(1, 2): stored[ELEMENTS["F16"]][1::2],
        Element(1, 3): (halves.view("u2") >> 7).astype("u1").tobytes(),
    }


def _integers(width, seed=0):
    """Only the lowest byte of each varies, and only a little."""
    return np.pad(as_array(noise(400, seed))[:, None] & 3, ((0, 0), (0, width - 1))).tobytes()


def _lossless():
    values = _with_edges(matrix(21, 29, spread=1.5))
    kinds = _floats(values) | {Element(width): _integers(width) for width in (1, 2, 4, 8, 16)}
    coded = [(Codec.TENSOR_PLANES, planes.encode(as_array(x), e), x) for e, x in kinds.items()]
    yield of_pieces("tensors-planes.kft", coded)
    kinds = [*_floats(values).items(), (ELEMENTS["BF16"], _bytes_as("BF16", abs(matrix(8, 29))))]
    coded = [(Codec.TENSOR_SCALED, scaled.encode(as_array(x), e, 29, None, 2), x) for e, x in kinds]
    yield of_pieces("tensors-scaled.kft", coded)


def _delta(base, name, dtype, data):
    tensor = Tensor(name, dtype, (len(data) // ELEMENTS[dtype].width // 16, 16), 0, len(data))
    counterpart = base.counterpart(tensor, 0, len(data))
    payload = deltas.encode(as_array(data), tensor.element, 16, [counterpart], 9)
    return Codec.TENSOR_DELTA, payload, data


def _deltas():
    before = _with_edges(matrix(12, 16, spread=1))
    tensors = {dtype: (dtype, before.shape, _bytes_as(dtype, before)) for dtype in FLOATS}
    widths = {"U8": 1, "I32": 4, "C128": 16}
    tensors |= {dtype: (dtype, (25, 16), _integers(width)) for dtype, width in widths.items()}
    yield (golden := compressed("tensors-base.kft", safetensors(tensors)))
    after = np.vstack([_with_edges(tuned(matrix(12, 16, spread=1))), matrix(1, 16)])
    narrowed = _floats(after)
    with tempfile.TemporaryDirectory() as scratch:
        base = Base(path_of(golden.name, scratch))
        pairs = itertools.product(FLOATS, FLOATS)
        coded = [_delta(base, name, dtype, _bytes_as(dtype, after)) for name, dtype in pairs]
        coded += [_delta(base, "F32", "F32", narrowed[x]) for x in (BFLOAT16_IN_32, FLOAT16_IN_32)]
        coded += [_delta(base, x, x, _integers(width, 1)) for x, width in widths.items()]
        coded.append(_delta(base, "F16", "F16", tensors["F16"][2]))
    yield of_pieces("tensors-deltas.kft", coded, base=golden.name)


def _checkpoints(values):
    import torch

    halves = {"a": values[:16], "b": values[16:]}
    shards = {f"{name}.safetensors": safetensors({name: each}) for name, each in halves.items()}
    return {
        "safetensors": safetensors(halves, {"format": "pt"}),
        "pytorch": torch_zip({name: torch.tensor(each) for name, each in halves.items()}),
        "npz": saved(np.savez, **halves),
        "npy": saved(np.save, values),
        "tar": tar_of(shards),
        "shards.folder": tar_of(shards),
    }


def _formats():
    before = matrix(32, 16)
    olds, news = _checkpoints(before), _checkpoints(tuned(before, size=1e-4))
    for kind, new in news.items():
        yield (base := compressed(f"tensors-base-{kind}.kft", olds[kind]))
        with tempfile.TemporaryDirectory() as scratch:
            stored = kraft.compress(new, base=(path := path_of(base.name, scratch)))
            assert bytes_by_codec(stored, path)[Codec.TENSOR_DELTA] == before.nbytes
        yield Golden(f"tensors-delta-{kind.partition('.')[0]}.kft", stored, new, base=base.name)


def _lossy():
    values = _with_edges(matrix(64, 64, spread=1))
    file = safetensors({x: (x, values.shape, _bytes_as(x, values)) for x in FLOATS})
    for method, prune in ("uniform", 0), ("kmeans", 0.3):
        stored = kraft.compress_lossy(file, 2.5, method=method, prune=prune).blob
        assert Codec.TENSOR_QUANTISED in bytes_by_codec(stored)
        yield Golden(f"tensors-lossy-{method}.kft", stored, kraft.decompress(stored))
    # Columns with centres, a row of zeros among them, and a tensor with logarithmic levels.
    offset = (values + np.float32(0.3) * (np.arange(64) % 5 - 2)).astype("f4")
    offset[9] = 0
    entries = {x: (x, values.shape, _bytes_as(x, offset)) for x in FLOATS}
    file = safetensors(entries | {"squares": np.square(matrix(64, 64))})
    stored = kraft.compress_lossy(file, 3).blob
    yield Golden("tensors-lossy-centres.kft", stored, kraft.decompress(stored))


def files():
    return itertools.chain(_lossless(), _deltas(), _formats(), _lossy())
