"""The Zarr 3 codec `kraft`. It turns an array into bytes, so that it sees each chunk's axes."""

import asyncio
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer
from zarr.core.common import JSON, parse_named_configuration

from kraft.api.arrays import check_dtype, compress_array, decompress_array
from kraft.encoder.writer import check_level
from kraft.errors import CorruptError

__all__ = ["KraftCodec"]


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
        chunk = chunk_data.as_numpy_array()
        blob = await asyncio.to_thread(compress_array, chunk, self.level, threads=1)
        return chunk_spec.prototype.buffer.from_bytes(blob)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        blob = chunk_data.as_numpy_array().data
        chunk = await asyncio.to_thread(decompress_array, blob, threads=1)
        dtype = chunk_spec.dtype.to_native_dtype()
        # Zarr's metadata leaves the byte order to the codec.
        if chunk.shape != chunk_spec.shape or not np.can_cast(chunk.dtype, dtype, "equiv"):
            raise CorruptError(
                f"a chunk holds {chunk.dtype} of shape {chunk.shape}, but its array declares "
                f"{dtype} of shape {chunk_spec.shape}; restore the chunk or the array's metadata"
            )
        return chunk_spec.prototype.nd_buffer.from_numpy_array(chunk.astype(dtype, copy=False))
