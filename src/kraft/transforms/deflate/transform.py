"""A deflate stream as its content, and a note from which the same bits are rebuilt.

A stream that is too large to open whole is cut where a block ends on a byte boundary. A part
becomes a stream of its own between two stored blocks: the 32 KiB before it, and an empty last one.
"""

import struct
from typing import NamedTuple

import numpy as np

from kraft.models.piece import Bytes, Progress
from kraft.support.wire import Fields, varints
from kraft.transforms.transform import Transform

WINDOW = 1 << 15
_LAST_BLOCK = b"\x01\x00\x00\xff\xff"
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
        return varints(
            2 * (len(self.history) + _STORED_HEADER.size * bool(self.history)) + self.goes_on
        )


def completed(part: bytes | memoryview, history: bytes, goes_on: bool) -> Bytes:
    first = (
        _STORED_HEADER.pack(0, len(history), ~len(history) & 0xFFFF) + history if history else b""
    )
    return np.frombuffer(b"".join([first, part, _LAST_BLOCK * goes_on]), np.uint8)


def _split(data: Bytes, extent: Extent, progress: Progress) -> tuple[Bytes, bytes] | None:
    from kraft.transforms.deflate import reconstruction

    stream = completed(data.data, extent.history, extent.goes_on)
    content, _ = reconstruction.inflate(stream, extent.content_size) or (None, 0)
    if (
        content is None
        or (record := reconstruction.describe(stream, content, extent.window, progress)) is None
    ):
        return None
    return content, extent.bounds + record


def _join(content: Bytes, note: Fields, most: int, progress: Progress) -> Bytes:
    from kraft.transforms.deflate import reconstruction

    ahead, goes_on = divmod(note.number("length of a stream's history", 0, 4 * WINDOW), 2)
    behind = len(_LAST_BLOCK) * goes_on
    stream = reconstruction.rebuild(content, note.rest(), ahead + most + behind, progress)
    return stream[ahead : len(stream) - behind]


TRANSFORM = Transform("deflate", "stream", _split, _join, holds_files=True)
