"""The numcodecs codec `kraft`, for Zarr's format 2 and whatever else takes such codecs."""

from typing import Any

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ndarray_copy

from kraft.api.arrays import compress_array, decompress_array, without_metadata
from kraft.api.buffers import byte_view
from kraft.encoder.writer import check_level

__all__ = ["Kraft"]


class Kraft(Codec):  # type: ignore[misc]
    """Compresses each chunk on one thread, since its callers work on many chunks at once."""

    codec_id = "kraft"

    def __init__(self, level: int = 6) -> None:
        self.level = check_level(level)

    def encode(self, buf: Any) -> bytes:
        """An array is modelled by its type and shape. Any other buffer is taken as plain bytes."""
        chunk = buf if isinstance(buf, np.ndarray) else np.frombuffer(byte_view(buf), "S1")
        return compress_array(without_metadata(chunk), self.level, threads=1)

    def decode(self, buf: Any, out: Any = None) -> Any:
        chunk = decompress_array(buf, threads=1)
        if chunk.dtype == "S1":
            chunk = chunk.view(np.uint8)
        return ndarray_copy(chunk, out)
