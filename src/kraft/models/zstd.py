"""Zstandard, for plain bytes at the fast levels. The payload is one frame of RFC 8878."""

import contextlib
import sys
from collections.abc import Iterator

import numpy as np

from kraft.errors import CorruptError
from kraft.models.costs import Costs
from kraft.models.piece import Bytes, Progress
from kraft.models.table import Context, Family, StoredPiece

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_SLICE, _QUICK_LEVELS = 1 << 21, 12
_LEAST_WINDOW_BITS = 10
_CONTEXT_BYTES = 1 << 20
_TABLE_BYTES = {False: 16 << 20, True: 88 << 20}
"""The most that an encoder's tables take, at a quick level and at a slow one."""


def _window_bits(size: int) -> int:
    return max((size - 1).bit_length(), _LEAST_WINDOW_BITS)


@contextlib.contextmanager
def _memory_errors() -> Iterator[None]:
    """The library has one exception for damage and for a lack of memory. Only its words differ."""
    try:
        yield
    except zstd.ZstdError as error:
        if "not enough memory" in str(error) or "Unable to create" in str(error):
            raise MemoryError from None
        raise


@_memory_errors()
def encode(data: Bytes, level: int, progress: Progress) -> bytes:
    """Matches reach through all of `data`. The piece has the size, and its block a check."""
    option = zstd.CompressionParameter
    options: dict[int, int] = {
        option.compression_level: level,
        option.window_log: _window_bits(len(data)),
        option.content_size_flag: 0,
    }
    compressor, parts = zstd.ZstdCompressor(options=options), []
    compressor.set_pledged_input_size(len(data))
    # It splits blocks best when it sees all at once, but a slow level must let Ctrl-C through.
    step = _SLICE if level > _QUICK_LEVELS else max(len(data), 1)
    for start in range(0, len(data), step):
        part = data[start : start + step].data
        if start + step < len(data):
            parts.append(compressor.compress(part))
        else:
            parts.append(compressor.compress(part, compressor.FLUSH_FRAME))
        progress(len(part))
    return b"".join(parts)


def encoding_memory(level: int, size: int) -> int:
    return min(_TABLE_BYTES[level > _QUICK_LEVELS], 64 * size) + _CONTEXT_BYTES + 3 * size


def _decode(piece: StoredPiece, context: Context) -> Bytes:
    size = piece.size
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _window_bits(size)}
    try:
        with _memory_errors():
            decompressor = zstd.ZstdDecompressor(options=options)
            data = decompressor.decompress(piece.payload, size + 1)
    except zstd.ZstdError:
        raise CorruptError("a Zstandard frame is malformed") from None
    if len(data) != size or not decompressor.eof or decompressor.unused_data:
        raise CorruptError(f"a Zstandard frame does not hold the {size} bytes of its piece")
    context.progress(size)
    return np.frombuffer(data, np.uint8)


def _memory(piece: StoredPiece) -> int:
    """The window, and the result, which is gathered in parts and then joined."""
    return (1 << _window_bits(piece.size)) + 2 * piece.size + len(piece.payload) + _CONTEXT_BYTES


def _costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    context.progress(piece.size)
    return Costs("Zstandard", "", 0)


FAMILY = Family(_decode, _memory, _costs)
