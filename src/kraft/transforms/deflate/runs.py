"""A run of deflate streams as one region, with their checks and the bytes between them.

As a region of its own, a stream costs six bytes of spans and its check four more, which is much
for the objects of a git pack. Here the checks are computed, and what lies between the streams,
or interrupts one, is an *insertion* in the note.
"""

from collections.abc import Sequence

import numpy as np

from kraft.errors import CorruptError
from kraft.models.piece import Bytes, Progress
from kraft.support.wire import Fields, varints
from kraft.transforms.deflate.reconstruction import Describer, inflate
from kraft.transforms.deflate.streams import Check, Stream, completed
from kraft.transforms.deflate.transform import TRANSFORM as SINGLE
from kraft.transforms.transform import Transform

_CHECKS = tuple(Check)


def _restore(content: Bytes, note: Fields, most: int, progress: Progress) -> bytes:
    """One stream with its check and its insertions, in at most `most` bytes."""
    check = _CHECKS[note.choice("check of a stream", range(len(_CHECKS)))]
    packed = SINGLE.join(content, Fields(note.sized("a stream's note")), most, progress).tobytes()
    packed += check.spelled(check.summed(content.data), len(content))
    restored, taken = bytearray(), 0
    for _ in range(note.number("number of insertions", 0, most)):
        start, taken = taken, taken + note.number("place of an insertion", 0, len(packed) - taken)
        restored += packed[start:taken]
        restored += note.take(note.number("length of an insertion", 1, most - len(restored)))
    restored += packed[taken:]
    # Each stream takes a fixed time, so each must bring the region nearer to its end.
    if not 0 < len(restored) <= most:
        raise CorruptError("a deflate stream does not fit its place")
    return bytes(restored)


def _describe(
    data: memoryview, start: int, stream: Stream, describer: Describer, progress: Progress
) -> tuple[Bytes, bytes] | None:
    """The content of the stream at `start`, and a note that is verified to restore all `data`."""
    holes = [(0, start)] * bool(start) + [(start + a, start + b) for a, b in stream.holes]
    stop, extent = start + stream.length, stream.extent
    holes += [(stop, len(data))] * (stop < len(data))
    parts, insertions, taken = [], [varints(len(holes))], 0
    for first, last in holes:
        parts.append(data[taken:first])
        insertions += varints(first - taken, last - first), data[first:last].tobytes()
        taken = last
    packed = b"".join([*parts, data[taken:]])
    whole = completed(packed[: len(packed) - stream.check.size], extent.history, extent.goes_on)
    content, _ = inflate(whole, extent.content_size) or (None, 0)
    if content is None or not (record := describer.record(whole, content, extent.window, progress)):
        return None
    own = extent.bounds + record
    note = b"".join([varints(stream.check, len(own)), own, *insertions])
    try:
        restored = _restore(content, Fields(note), len(data), progress)
    except CorruptError:
        return None
    return (content, note) if restored == data else None


def _split(
    data: Bytes, streams: Sequence[tuple[int, Stream]], progress: Progress
) -> tuple[Bytes, bytes] | None:
    """`streams` has the start of each. One that cannot be rebuilt is inserted before the next."""
    contents, notes, describer, view, taken = [], [], Describer(), data.data, 0
    for start, stream in streams:
        stop = start + stream.length
        progress(0)
        if opened := _describe(view[taken:stop], start - taken, stream, describer, progress):
            contents.append(opened[0])
            notes.append(varints(len(opened[0]) * (stop < len(data))) + opened[1])
            taken, last = stop, (taken, start, stream)
    if not contents:
        return None
    if taken < len(data):  # The last stream that could be rebuilt takes the rest.
        taken, start, stream = last
        if not (opened := _describe(view[taken:], start - taken, stream, describer, progress)):
            return None
        notes[-1] = varints(0) + opened[1]
    return np.concatenate(contents) if len(contents) > 1 else contents[0], b"".join(notes)


def _join(content: Bytes, note: Fields, most: int, progress: Progress) -> Bytes:
    region, size = bytearray(), -1
    while size:
        size = note.number("size of a stream's content", 0, len(content))
        region += _restore(content[: size or None], note, most - len(region), progress)
        content = content[size:]
        progress(0)
    return np.frombuffer(region, np.uint8)


TRANSFORM = Transform("deflate", "run", _split, _join, holds_files=True)
