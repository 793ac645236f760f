"""A deflate stream as its content, and a note from which the same bits are rebuilt."""

from kraft.models.piece import Bytes, Progress
from kraft.support.wire import Fields
from kraft.transforms.deflate import reconstruction
from kraft.transforms.deflate.settings import WINDOW
from kraft.transforms.deflate.streams import LAST_BLOCK, Extent, completed
from kraft.transforms.transform import Transform


def _split(data: Bytes, extent: Extent, progress: Progress) -> tuple[Bytes, bytes] | None:
    stream = completed(data.data, extent.history, extent.goes_on)
    if not (inflated := reconstruction.inflate(stream, extent.content_size)):
        return None
    record = reconstruction.describe(stream, inflated[0], extent.window, progress)
    return None if record is None else (inflated[0], extent.bounds + record)


def _join(content: Bytes, note: Fields, most: int, progress: Progress) -> Bytes:
    ahead, goes_on = divmod(note.number("length of a stream's history", 0, 4 * WINDOW), 2)
    behind = len(LAST_BLOCK) * goes_on
    stream = reconstruction.rebuild(content, note.rest(), ahead + most + behind, progress)
    return stream[ahead : len(stream) - behind]


TRANSFORM = Transform("deflate", "stream", _split, _join, holds_files=True)
