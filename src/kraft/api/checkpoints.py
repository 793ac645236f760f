"""Read tensors from an archive, and make a checkpoint lossy."""

import dataclasses
import io
import math
import os
import warnings
from collections.abc import Iterable
from typing import IO, Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from kraft.api.bases import BasePath
from kraft.api.buffers import ReadableBuffer, within_memory
from kraft.api.files import KraftFile, PathOrFile
from kraft.api.oneshot import write_frame
from kraft.container.resources import Resources
from kraft.errors import ArrayError, MissingTensorError
from kraft.formats.catalogue import named_tensors
from kraft.formats.lossy import Lossy, TensorLoss
from kraft.formats.pytorch import View
from kraft.formats.tensors import Tensor
from kraft.models.tensors.conversions import float8_values, to_float32
from kraft.models.tensors.elements import ELEMENTS
from kraft.support.text import naming, quoted

_KINDS = {"F": "f", "I": "i", "U": "u", "C": "c", "B": "b"}
_TORCH_TYPES = {
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


class LossyResult(NamedTuple):
    """An archive, and what it lost of each tensor that is not exact."""

    blob: bytes
    losses: list[TensorLoss]


@within_memory
def compress_lossy(
    data: ReadableBuffer,
    bits: float | None = None,
    *,
    method: str = "uniform",
    prune: float = 0.0,
    keep: Iterable[str] | str = (),
    level: int = 6,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> LossyResult:
    """Compress a safetensors file to `bits` for each weight of its matrices. Data is lost.

    `method` is "uniform" or "kmeans". `prune` is the fraction of the weights, the smallest, to set
    to zero first. `bits` is a mean, since embeddings get their own share of it. A matrix without
    negative values keeps each within a quarter of itself, whatever that takes. Norms, biases and
    integers stay exact, and so does each tensor whose name contains a shell pattern from `keep`.
    `decompress` restores a file with the same header.
    """
    lossy = Lossy(bits, method, prune, keep)
    blob = write_frame(data, level, Resources(threads, memory_limit), lossy)
    for pattern in lossy.unmatched:
        warnings.warn(f"no tensor matches keep={pattern!r}; check its spelling", stacklevel=2)
    return LossyResult(blob, lossy.losses())


def _elements(data: NDArray[np.uint8], tensor: Tensor) -> NDArray[Any]:
    if tensor.numpy_type is not None:
        return np.ndarray(math.prod(tensor.shape), tensor.numpy_type, data.data)
    if tensor.dtype == "BF16":
        return to_float32(data, tensor.element)
    if tensor.dtype.startswith("F8_"):
        return float8_values(tensor.dtype)[data]
    return data.view(f"<{_KINDS[tensor.dtype[0]]}{tensor.element.width}")


def _as_torch_loads(data: NDArray[np.uint8], view: View) -> NDArray[Any]:
    if view.big_endian:
        data.view(f"u{view.element.width // (2 if view.dtype[0] == 'C' else 1)}").byteswap(True)
    values = _elements(data, view)
    if view.conjugated:
        values = values.conj()
    if view.negated:
        values = -values
    pairs = zip(view.shape, view.strides, strict=True)
    strides = [step * values.itemsize * (length > 1 and view.size > 0) for length, step in pairs]
    array = np.ndarray(view.shape, values.dtype, values, strides=strides)
    return array if array.flags.forc else array.copy()


def _as_array(data: NDArray[np.uint8], tensor: Tensor) -> NDArray[Any]:
    if isinstance(tensor, View):
        return _as_torch_loads(data, tensor)
    axes = tensor.axes or range(len(tensor.shape))
    values = _elements(data, tensor).reshape([tensor.shape[axis] for axis in axes])
    return values.transpose(np.argsort(axes))


def _missing(name: str) -> MissingTensorError:
    return MissingTensorError(
        f"there is no whole tensor named {name!r}; kraft.list_tensors has the names"
    )


def _check_loadable(tensor: Tensor, file_size: int) -> None:
    if tensor.stop > file_size:
        raise _missing(tensor.name)
    if tensor.numpy_type is None and tensor.dtype not in ELEMENTS:
        raise ArrayError(
            f"the tensor {tensor.name!r} is of type {tensor.dtype!r}, which NumPy cannot hold; "
            "restore the file with kraft -d, and load it with the library that saved it"
        )


def _memory(tensor: Tensor) -> int:
    """A view that repeats its elements is larger than its storage."""
    return max(tensor.size, math.prod(tensor.shape) * tensor.element.width)


@within_memory
def list_tensors(
    filename: PathOrFile, *, base: BasePath = None
) -> dict[str, tuple[str, tuple[int, ...]]]:
    """The type and the shape of each tensor of a compressed checkpoint, by its name."""
    with KraftFile(filename, base=base) as file:
        listed: dict[str, tuple[str, tuple[int, ...]]] = {}
        for tensor in named_tensors(cast(IO[bytes], file), locate=False):
            listed.setdefault(tensor.name, (tensor.dtype, tensor.shape))
        return listed


@within_memory
def read_tensor(
    filename: PathOrFile,
    name: str,
    *,
    base: BasePath = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> NDArray[Any]:
    """One tensor of a compressed checkpoint. Only the header's blocks and its own are decoded.

    Bfloat16 and 8-bit floats come as float32, which is exact. Any other type that NumPy lacks, as
    of a quantised or sparse tensor, raises `ArrayError`.
    """
    with KraftFile(filename, base=base, threads=threads, memory_limit=memory_limit) as file:
        size = file.seek(0, os.SEEK_END)
        tensor = next(named_tensors(cast(IO[bytes], file), name, locate=True), None)
        with naming(quoted(filename)):
            if tensor is None:
                raise _missing(name)
            _check_loadable(tensor, size)
        Resources(threads, memory_limit).require(_memory(tensor), "the tensor", "raise the limit")
        data = np.empty(tensor.size, np.uint8)
        file.seek(tensor.start)
        file.readinto(data.data)
    return _as_array(data, tensor)


def _as_torch_tensor(data: NDArray[np.uint8], tensor: Tensor) -> Any:
    """A type that NumPy lacks passes through it as integers of the same width."""
    import torch

    if tensor.numpy_type is None and (own := _TORCH_TYPES.get(tensor.dtype)):
        bits = dataclasses.replace(tensor, dtype=f"I{8 * tensor.element.width}")
        if negated := isinstance(bits, View) and bits.negated:
            bits = dataclasses.replace(bits, negated=False)
        values = torch.from_numpy(_as_array(data, bits)).view(getattr(torch, own))
        return -values if negated else values
    array = _as_array(data, tensor)
    try:
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=False))
    except TypeError:
        raise ArrayError(
            f"the tensor {tensor.name!r} is of type {array.dtype}, which PyTorch cannot hold; "
            'load it with framework="numpy"'
        ) from None


@within_memory
def load_tensors(
    filename: PathOrFile,
    *,
    framework: Literal["numpy", "torch"] = "numpy",
    base: BasePath = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> dict[str, Any]:
    """Every tensor of a compressed checkpoint by its name, decoded in one pass.

    The arrays are those of `read_tensor`, and share one writable buffer. With `framework="torch"`
    they are PyTorch's tensors, and bfloat16 and 8-bit floats keep their types.
    """
    if framework not in ("numpy", "torch"):
        raise ValueError(f"framework must be 'numpy' or 'torch', not {framework!r}")
    with KraftFile(filename, base=base, threads=threads, memory_limit=memory_limit) as file:
        content = io.BytesIO(file.read())
    whole = np.frombuffer(content.getbuffer(), np.uint8)
    convert = _as_array if framework == "numpy" else _as_torch_tensor
    limits, loaded, copied = Resources(threads, memory_limit), dict[str, Any](), 0
    with naming(quoted(filename)):
        for tensor in named_tensors(content, locate=True):
            if (name := tensor.name) in loaded:
                continue
            _check_loadable(tensor, len(whole))
            limits.require(copied + _memory(tensor), "the checkpoint", "raise the limit")
            data = whole[tensor.start : tensor.stop]
            # Views may share a storage, whose bytes must not be swapped twice.
            swapped = isinstance(tensor, View) and tensor.big_endian
            if swapped or data.ctypes.data % tensor.element.width:
                data = data.copy()
            loaded[name] = convert(data, tensor)
            copied += 0 if _lies_in(loaded[name], whole) else loaded[name].nbytes
        if not loaded:
            raise MissingTensorError("it holds no tensors; kraft.open reads any other data")
    return loaded


def _lies_in(values: Any, whole: NDArray[np.uint8]) -> bool:
    address = values.ctypes.data if isinstance(values, np.ndarray) else values.data_ptr()
    return bool(0 <= address - whole.ctypes.data < len(whole))
