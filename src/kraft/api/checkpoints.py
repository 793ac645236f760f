"""Read one tensor from an archive, and make a checkpoint lossy."""

import math
import os
import warnings
from collections.abc import Iterable
from typing import IO, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from kraft.api.buffers import ReadableBuffer, within_memory
from kraft.api.files import KraftFile, PathOrFile
from kraft.api.oneshot import write_frame
from kraft.container.resources import BasePath, Resources
from kraft.errors import ArrayError, MissingTensorError
from kraft.formats.catalogue import named_tensors
from kraft.formats.lossy import Lossy, TensorLoss
from kraft.formats.pytorch import View
from kraft.formats.tensors import Tensor
from kraft.models.tensors.conversions import float8_values, to_float32
from kraft.models.tensors.elements import ELEMENTS

_KINDS = {"F": "f", "I": "i", "U": "u", "C": "c", "B": "b"}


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


@within_memory
def list_tensors(
    filename: PathOrFile, *, base: BasePath = None
) -> dict[str, tuple[str, tuple[int, ...]]]:
    """The type and the shape of each tensor of a compressed checkpoint, by its name."""
    with KraftFile(filename, base=base) as file:
        listed: dict[str, tuple[str, tuple[int, ...]]] = {}
        for tensor in named_tensors(cast(IO[bytes], file)):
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
        tensor = next(named_tensors(cast(IO[bytes], file), name), None)
        place = f"{file.name!r}: " if isinstance(filename, str | bytes | os.PathLike) else ""
        if tensor is None or tensor.stop > size:
            raise MissingTensorError(
                f"{place}there is no whole tensor named {name!r}; kraft.list_tensors has the names"
            )
        if tensor.numpy_type is None and tensor.dtype not in ELEMENTS:
            raise ArrayError(
                f"{place}the tensor {name!r} is of type {tensor.dtype!r}, which NumPy cannot hold; "
                "restore the file with kraft -d, and load it with the library that saved it"
            )
        # A view that repeats its elements is larger than its storage.
        needed = max(tensor.size, math.prod(tensor.shape) * tensor.element.width)
        Resources(threads, memory_limit).require(needed, "the tensor", "raise the limit")
        data = np.empty(tensor.size, np.uint8)
        file.seek(tensor.start)
        file.readinto(data.data)
    return _as_array(data, tensor)
