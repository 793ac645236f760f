"""The Zarr 3 codec `kraft`. It turns an array into bytes, so that it sees each chunk's axes."""

import asyncio
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer
from zarr.core.common import JSON, parse_named_configuration

from kraft.api.arrays import check_dtype, compress_array, decompress_array, without_metadata
from kraft.encoder.writer import check_level
from kraft.errors import ArrayError, CorruptError

__all__ = ["KraftCodec"]


def _fitted(chunk: NDArray[Any], spec: ArraySpec) -> NDArray[Any] | None:
    """A chunk in its declared shape and byte order, or None if it is foreign to `spec`.

    Filters do not always give what they declare, and each needs back what it gave. Delta flattens
    a chunk, BitRound passes floats on as integers, and Quantize may narrow them.
    """
    dtype = spec.dtype.to_native_dtype()
    if chunk.shape not in (spec.shape, (math.prod(spec.shape),)):
        return None
    chunk = chunk.reshape(spec.shape)
    if np.can_cast(chunk.dtype, dtype, "equiv"):
        return chunk.astype(dtype, copy=False)
    fits = chunk.itemsize == dtype.itemsize or np.can_cast(chunk.dtype, dtype, "safe")
    return chunk if fits else None


def _mismatch(chunk: NDArray[Any], spec: ArraySpec) -> str:
    return (
        f"a chunk holds {chunk.dtype} of shape {chunk.shape}, but its array declares "
        f"{spec.dtype.to_native_dtype()} of shape {spec.shape}"
    )


@dataclass(frozen=True)
class KraftCodec(ArrayBytesCodec):
    """Pass it as `serializer`, with `compressors=None`. Zarr runs the chunks on its own threads."""

    level: int = 6
    is_fixed_size = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", check_level(self.level))

    @classmethod
    def from_dict(cls, data: dict[str, JSON]) -> Self:
        _, configuration = parse_named_configuration(data, "kraft", require_configuration=False)
        return cls(**configuration or {})  # type: ignore[arg-type]

    def to_dict(self) -> dict[str, JSON]:
        return {"name": "kraft", "configuration": {"level": self.level}}

    def validate(self, *, dtype: Any, **_: Any) -> None:
        check_dtype(dtype.to_native_dtype())

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size of a compressed chunk depends on its values")

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        given = chunk_data.as_numpy_array()
        if (chunk := _fitted(given, chunk_spec)) is None:
            raise ArrayError(f"{_mismatch(given, chunk_spec)}; check the types of its filters")
        blob = await asyncio.to_thread(
            compress_array, without_metadata(chunk), self.level, threads=1
        )
        return chunk_spec.prototype.buffer.from_bytes(blob)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        blob = chunk_data.as_numpy_array().data
        stored = await asyncio.to_thread(decompress_array, blob, threads=1)
        if (chunk := _fitted(stored, chunk_spec)) is None:
            raise CorruptError(
                f"{_mismatch(stored, chunk_spec)}; restore the chunk or the array's metadata"
            )
        return chunk_spec.prototype.nd_buffer.from_numpy_array(chunk)
