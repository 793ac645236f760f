"""What a parser tells the transforms about a deflate stream. It needs no kernel.

A stream that is too large to open whole is cut where a block ends on a byte boundary. A part
becomes a stream of its own between two stored blocks: the 32 KiB before it, and an empty last one.
"""

import struct
import zlib
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from kraft.models.piece import Bytes
from kraft.models.spans import Span
from kraft.support.wire import varints
from kraft.transforms.deflate.settings import WINDOW

LAST_BLOCK = b"\x01\x00\x00\xff\xff"
_STORED_HEADER = struct.Struct("<BHH")


class Extent(NamedTuple):
    """The size of a stream's content. A part has the `history` before it, and may go on."""

    content_size: int
    history: bytes = b""
    goes_on: bool = False
    window: int = WINDOW

    @property
    def bounds(self) -> bytes:
        """How a note starts: what `completed` adds to the stream."""
        ahead = _STORED_HEADER.size + len(self.history) if self.history else 0
        return varints(2 * ahead + self.goes_on)


def completed(part: bytes | memoryview, history: bytes, goes_on: bool) -> Bytes:
    first = history and _STORED_HEADER.pack(0, len(history), ~len(history) & 0xFFFF) + history
    return np.frombuffer(b"".join([first, part, LAST_BLOCK * goes_on]), np.uint8)


class Check(IntEnum):
    """What follows a stream."""

    NONE = 0
    ZLIB = 1
    GZIP = 2

    @property
    def size(self) -> int:
        return 4 * self

    def summed(self, content: bytes | memoryview, total: int | None = None) -> int:
        """The checksum of `content`, after bytes whose checksum is `total`."""
        if self is Check.ZLIB:
            return zlib.adler32(content, 1 if total is None else total)
        return zlib.crc32(content, total or 0) if self else 0

    def spelled(self, total: int, content_size: int) -> bytes:
        if self is Check.ZLIB:
            return total.to_bytes(4)
        return (content_size << 32 | total).to_bytes(8, "little") if self else b""


class Stream(NamedTuple):
    """Its `length` in the file includes its check, and its `holes`, which count from its start."""

    length: int
    extent: Extent
    check: Check = Check.NONE
    holes: Sequence[Span] = ()
