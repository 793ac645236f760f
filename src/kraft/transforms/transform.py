"""A transform splits a packed region into its content and a note, and joins them again.

The contents and then the notes of many regions are compressed as a frame of their own. So each
content is recognised like a file, small ones share a model, and large ones use threads. A new
transform is an id in `Codec`, a module with a `Transform`, and a row in `models/registry.py`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Self, cast

import numpy as np

from kraft.errors import CorruptError
from kraft.models.piece import Bytes, Progress, scaled
from kraft.models.spans import Span
from kraft.models.table import Context, StoredPiece, family_of
from kraft.support.wire import Fields

_MAX_REGIONS = 1 << 13
_MAX_JOINED = 1 << 29
_GREATEST_GROWTH = 10_000
"""Deflate packs at most 1,032 bytes into one, and each may be 8 pixels."""
_DEFLATE_MEMORY = 4 << 20
_MISFIT = "what a piece holds does not pack to its size"


def memory_for(size: int, content: int) -> int:
    """The joined contents, and the copies, tokens and samples of one of them."""
    return _DEFLATE_MEMORY + 8 * size + 7 * content


def most_joined(size: int) -> int:
    return min(_GREATEST_GROWTH * size, _MAX_JOINED)


class Payload(NamedTuple):
    """A frame of `total` bytes: `contents` bytes of contents, and then their notes."""

    contents: int
    total: int
    frame: memoryview

    @classmethod
    def read(cls, payload: memoryview, size: int) -> Self:
        fields, most = Fields(payload), most_joined(size)
        contents = fields.number("size of the contents", 0, most)
        notes = fields.number("size of the notes", 1, most - contents)
        return cls(contents, contents + notes, fields.rest())

    def regions(self, joined: Bytes) -> Iterator[tuple[Span, Fields]]:
        """For each region, where its content lies in the decoded frame, and its note."""
        notes, stop = Fields(joined[self.contents :].data), 0
        for _ in range(_MAX_REGIONS):
            start, stop = stop, stop + notes.number("size of a content", 0, self.contents - stop)
            yield (start, stop), Fields(notes.sized("a note"))
            if not notes.remaining:
                return
        raise CorruptError(_MISFIT)


@dataclass(frozen=True)
class Transform:
    name: str
    noun: str
    """What one of its regions is called."""
    split: Callable[[Bytes, Any, Progress], tuple[Bytes, bytes] | None]
    """From a region and its parser's hint to a content and a note, if verified to join again."""
    join: Callable[[Bytes, Fields, int, Progress], Bytes]
    """From a content, its note and the most bytes allowed, to the bytes of its region."""
    holds_files: bool
    """Whether a content may have any format."""

    def memory(self, piece: StoredPiece) -> int:
        """Beside that of the frame's own blocks, which are checked as they are read."""
        return memory_for(piece.size, Payload.read(piece.payload, piece.size).total)

    def decode(self, piece: StoredPiece, context: Context) -> Bytes:
        size, progress = piece.size, context.progress
        stored = Payload.read(piece.payload, size)
        through_frame = scaled(progress, len(stored.frame), size)
        joined = context.unnest(stored.frame, stored.total, self.memory(piece), through_frame)
        result, filled = np.empty(size, np.uint8), 0
        for (start, stop), note in stored.regions(joined):
            region = self.join(joined[start:stop], note, size - filled, progress)
            if len(region) > size - filled:
                raise CorruptError(_MISFIT)
            result[filled : filled + len(region)] = region
            filled += len(region)
        if filled != size:
            raise CorruptError(_MISFIT)
        return result

    def costs(self, piece: StoredPiece, data: Bytes, context: Context) -> NoReturn:
        raise TypeError("the costs of a transform are those of the frame inside it")


def transform_of(codec: int) -> Transform:
    return cast(Transform, family_of(codec))
