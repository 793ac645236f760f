"""Compress and decompress NumPy arrays. The frame holds a .npy file."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.format import drop_metadata
from numpy.typing import ArrayLike, NDArray

from kraft.api.buffers import ReadableBuffer, byte_view, within_memory
from kraft.api.models import ModelSource, resolve_model
from kraft.container.frames import read_records
from kraft.container.reader import decode_into
from kraft.container.records import Buffer
from kraft.container.resources import Resources
from kraft.container.transport import MemoryInput
from kraft.encoder.writer import FrameWriter
from kraft.errors import ArrayError
from kraft.formats.npy import LONGEST_HEADER, parse, read_header, write_header
from kraft.formats.recognise import recognise
from kraft.formats.regions import Member, Parser
from kraft.models.piece import Bytes

_PLAIN_CLASSES = np.ndarray, np.memmap, np.recarray, np.matrix
_PART_BYTES = 1 << 22


def check_dtype(dtype: np.dtype[Any]) -> None:
    """Refuse a type that would not come back as it is."""
    if dtype.hasobject:
        raise ArrayError(
            f"an array of dtype {dtype} holds references, not values, and kraft never pickles; "
            "convert it to numbers or to strings of a fixed width, as with astype('U40')"
        )
    try:
        descr: Any = dtype.str if dtype.names is None else np.lib.format.dtype_to_descr(dtype)
        kept = np.lib.format.descr_to_dtype(descr) == dtype
    except (TypeError, ValueError):
        kept = False
    if not kept:
        remedy = (
            f"pass array.view('u{dtype.itemsize}') to keep its bits, or array.astype('f4')"
            if dtype.names is None
            else "put its fields in order with numpy.lib.recfunctions.repack_fields, "
            "and give them NumPy's own types"
        )
        raise ArrayError(f"a .npy header cannot describe the dtype {dtype}; {remedy}")


def without_metadata(chunk: NDArray[Any]) -> NDArray[Any]:
    """For a chunk of a larger array, whose store describes its type."""
    return chunk.view(drop_metadata(chunk.dtype))


def as_plain_array(value: ArrayLike) -> NDArray[Any]:
    if hasattr(type(value), "columns"):
        raise ArrayError(
            f"a {type(value).__name__} would lose its labels and its columns' types; pass its "
            "to_numpy() for the values alone, or compress each column as an array"
        )
    try:
        array = np.asanyarray(value)
    except (TypeError, RuntimeError) as error:
        raise ArrayError(
            f"NumPy cannot hold this {type(value).__name__} ({error}); for a PyTorch tensor, pass "
            "tensor.detach().cpu().float(), or tensor.view(torch.int16) for the bits of bfloat16"
        ) from error
    if isinstance(array, np.ma.MaskedArray):
        raise ArrayError(
            "a masked array would lose its mask; compress its data and its mask as two arrays, "
            "or pass array.filled(value)"
        )
    if type(array) not in _PLAIN_CLASSES:
        raise ArrayError(
            f"a {type(array).__name__} may hold more than its elements; "
            "pass numpy.asarray(array) to keep only those"
        )
    if drop_metadata(array.dtype) is not array.dtype:
        raise ArrayError(
            "the dtype's metadata would be lost; keep it yourself, and pass "
            "array.view(numpy.lib.format.drop_metadata(array.dtype))"
        )
    check_dtype(array.dtype)
    return np.asarray(array)


def _parts(array: NDArray[Any]) -> Iterator[memoryview]:
    """The elements in C order. As opaque records, they keep the bytes between their fields."""
    records = array.view(np.dtype((np.void, array.itemsize)))
    if records.flags.c_contiguous:
        yield records.reshape(-1).view(np.uint8).data
        return
    count = max(_PART_BYTES // array.itemsize, 1)
    for part in np.nditer(records, ["external_loop", "buffered"], buffersize=count, order="C"):
        yield np.ascontiguousarray(part).view(np.uint8).data


def write_array(
    header: bytes,
    array: NDArray[Any],
    level: int,
    resources: Resources,
    parser: Parser[int],
) -> bytes:
    """A frame that holds `header`, and then the elements in C order."""
    stored: list[Buffer] = []
    writer = FrameWriter(stored.append, level, resources, parser=parser)
    parts = itertools.chain([memoryview(header)], _parts(array) if array.nbytes else ())
    if array.nbytes < _PART_BYTES:  # The writer's buffer for a whole block is slow to touch first.
        writer.finish(memoryview(b"".join(parts)))
    else:
        for part in parts:
            writer.write(part)
        writer.finish()
    return b"".join(stored)


@within_memory
def compress_array(
    array: ArrayLike,
    level: int = 6,
    *,
    model: ModelSource = None,
    embed_model: bool = False,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> bytes:
    """Compress an array of any shape, order and dtype, with every bit of its values.

    The result is one frame, which `kraft -d` restores as a .npy file. Raises `ArrayError` for
    objects, masks and whatever else that file could not hold. The options are those of `compress`.
    """
    array = as_plain_array(array)
    fortran = array.flags.f_contiguous and not array.flags.c_contiguous
    header = write_header(array.dtype, array.shape, fortran)
    if len(header) > LONGEST_HEADER:
        raise ArrayError("the dtype has too many fields; compress fewer of them at a time")
    resources = Resources(threads, memory_limit, None, resolve_model(model), embed_model)
    stored = array.T if fortran else array
    return write_array(header, stored, level, resources, parse(Member(), recognise))


def _restore(blob: ReadableBuffer, resources: Resources) -> Bytes:
    """The content of all frames, in memory that the caller may write to."""
    records = list(read_records(MemoryInput(byte_view(blob)).read))
    size = sum(record.head.size for record in records)
    resources.require(size, "the array", "raise the limit, or restore it to a file with kraft -d")
    decode_into(content := np.empty(size, np.uint8), records, resources)
    return content


@within_memory
def decompress_array(
    blob: ReadableBuffer,
    *,
    model: ModelSource = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> NDArray[Any]:
    """A new, writable array from `compress_array`, `compress_image` or a compressed .npy file.

    Raises `ArrayError` if the data is sound but is not one array.
    """
    content = _restore(blob, Resources(threads, memory_limit, None, resolve_model(model)))
    found = read_header(content[:LONGEST_HEADER].tobytes())
    if found is None or found.stop != len(content):
        raise ArrayError(
            "the data is not one .npy file of plain values; use kraft.decompress for its bytes"
        )
    order: Any = "F" if found.axes else "C"
    array = np.ndarray(found.shape, found.numpy_type, content, found.start, order=order)
    return array if array.flags.aligned else array.copy(order)
