"""Where each block of a seekable file lies, found without decoding anything."""

import bisect
import contextlib
import copy
import math
from dataclasses import dataclass

from kraft.container.attributes import says_lossy
from kraft.container.frames import DIGEST_BYTES, LENGTH_BYTES, Frame
from kraft.container.records import (
    CHECK_BYTES,
    MAGIC,
    MAX_BLOCK,
    MAX_BODY,
    MAX_HEAD,
    Head,
    Kind,
    Record,
    cut_short,
    damaged,
    read_body,
    read_head,
)
from kraft.container.transport import FileInput
from kraft.errors import KraftError
from kraft.support.wire import Fields

_FIRST_READ, _LONGEST_READ = 1 << 6, 1 << 20
_LOSSY_MARK_WITHIN = 1 << 6
"""Only the attribute KEEP comes before it."""
_FRAMES_WALKED, _FRAMES_AT_END, _BYTES_AT_END = 64, 32, 1 << 20


@dataclass(frozen=True, slots=True)
class Entry:
    """A block: where it is stored, and where its bytes lie in its frame and in the whole data."""

    offset: int
    length: int
    tag: bytes
    position: int
    start: int
    size: int


@dataclass(frozen=True)
class _FrameLayout:
    tag: bytes
    blocks: list[tuple[int, int]]
    """The stored length and the decoded size of each block."""
    end: int


class BlockMap:
    """The blocks of all frames, up to the first `fault` in their order if there is one."""

    def __init__(self, source: FileInput, most_frames: float = math.inf) -> None:
        self.entries: list[Entry] = []
        self.frames = 0
        self.size = 0
        self.stored_size = source.size()
        self.fault: KraftError | None = None
        self._source = source
        indexed = _read_indexes(source, self.stored_size, most_frames)
        offset = 0
        try:
            while (offset < self.stored_size or not self.frames) and self.frames < most_frames:
                layout = indexed.get(offset)
                end = self._add_indexed(offset, layout) if layout else self._walk_frame(offset)
                offset = after_zeros(source, end)
                self.frames += 1
        except KraftError as fault:
            self.fault = fault

    def reading(self, source: FileInput) -> "BlockMap":
        """The same map, for another opening of the file."""
        other = copy.copy(self)
        other._source = source
        return other

    def locate(self, start: int) -> int:
        """The number of the block that holds byte `start` of the data."""
        return bisect.bisect(self.entries, start, key=lambda entry: entry.start) - 1

    def read(self, number: int) -> Record:
        """A block's record, checked to be the one that the map promises."""
        entry = self.entries[number]
        head = head_at(self._source, entry.offset)
        record = read_body(self._source.read, head)
        found = head.record_length, record.tag, head.position, head.size
        if (
            found != (entry.length, entry.tag, entry.position, entry.size)
            or head.kind == Kind.INDEX
        ):
            raise damaged(f"a block is missing or out of place at byte {entry.start}")
        return record

    def is_lossy(self) -> bool:
        """Whether the data of any frame is only an approximation."""
        firsts = (entry for entry in self.entries if not entry.position)
        return any(says_lossy(self._start_of_body(entry)) for entry in firsts)

    def _start_of_body(self, entry: Entry) -> bytes:
        with contextlib.suppress(KraftError):
            length = head_at(self._source, entry.offset).body_length
            return self._source.read(min(length, _LOSSY_MARK_WITHIN))
        return b""

    def _add(self, offset: int, length: int, tag: bytes, position: int, size: int) -> None:
        self.entries.append(Entry(offset, length, tag, position, self.size, size))
        self.size += size

    def _add_indexed(self, offset: int, layout: _FrameLayout) -> int:
        frame_start = self.size
        for length, size in layout.blocks:
            self._add(offset, length, layout.tag, self.size - frame_start, size)
            offset += length
        return layout.end

    def _walk_frame(self, offset: int) -> int:
        """Step from head to head through a frame whose index cannot be reached from the end."""
        frame = Frame()
        while not frame.ended:
            head = head_at(self._source, offset)
            if offset + head.record_length > self.stored_size:
                raise cut_short()
            if head.kind == Kind.INDEX:
                frame.accept(read_body(self._source.read, head))
            else:
                frame.accept(Record(head, memoryview(self._source.read(CHECK_BYTES))))
                self._add(offset, head.record_length, frame.tag, head.position, head.size)
            offset += head.record_length
        return offset


def fault_at_end(source: FileInput) -> KraftError | None:
    """Why no reader would get to a frame that is appended, or None if the file ends whole.

    The time does not grow with the number of frames: of many, the first and the last are checked.
    """
    first = BlockMap(source, _FRAMES_WALKED)
    if first.fault or first.frames < _FRAMES_WALKED:
        return first.fault if first.stored_size else None
    return None if _ends_in_frames(source) else BlockMap(source).fault


def _ends_in_frames(source: FileInput) -> bool:
    """Several must adjoin, since a block that was cut may end with an archive that it stores."""
    size = end = source.size()
    for count in range(_FRAMES_AT_END):
        if not end or (count > 1 and size - end > _BYTES_AT_END):
            break
        indexed = _indexed_frame_before(source, end)
        start = indexed[0] if indexed else _only_block_before(source, end)
        if start is None:
            return False
        end = start
    return True


def head_at(source: FileInput, offset: int) -> Head:
    source.seek(offset)
    head = read_head(source.read, at_start=not offset)
    if head is None:
        raise cut_short()
    return head


def after_zeros(source: FileInput, offset: int) -> int:
    """The end of the padding at `offset`. Any number of zero bytes may follow a frame."""
    source.seek(offset)
    step = _FIRST_READ
    while part := source.read(step):
        if rest := part.lstrip(b"\0"):
            return source.offset - len(rest)
        step = min(2 * step, _LONGEST_READ)
    return source.offset


def _possible_ends(source: FileInput, end: int) -> range:
    """Where a frame may end if only padding lies before `end`. Its own last bytes may be zero."""
    stop, step, rest = end, _FIRST_READ, b""
    while stop and not rest:
        start = max(stop - step, 0)
        source.seek(start)
        rest = source.read(stop - start).rstrip(b"\0")
        stop, step = start + len(rest), min(2 * step, _LONGEST_READ)
    return range(stop, min(stop + LENGTH_BYTES + CHECK_BYTES, end + 1))


def _only_block_before(source: FileInput, end: int) -> int | None:
    """The offset of a frame of one block that ends at `end`. It has no index, so it is searched."""
    ends = _possible_ends(source, end)
    stop, step = ends.start, _FIRST_READ
    while stop > max(ends.start - MAX_HEAD - MAX_BODY - CHECK_BYTES, 0):
        start = max(stop - step, 0)
        source.seek(start)
        part = source.read(stop - start + len(MAGIC) - 1)
        while (at := part.rfind(MAGIC)) >= 0:
            with contextlib.suppress(KraftError):
                head = head_at(source, start + at)
                if head.kind == Kind.ONLY_BLOCK and start + at + head.record_length in ends:
                    return start + at
            part = part[:at]
        stop, step = start, min(2 * step, _LONGEST_READ)
    return None


def _read_indexes(source: FileInput, end: int, most: float) -> dict[int, _FrameLayout]:
    """The frames at the end of the file that have an index, by their offsets."""
    layouts: dict[int, _FrameLayout] = {}
    while len(layouts) < most and (found := _indexed_frame_before(source, end)):
        end, layout = found
        layouts[end] = layout
    return layouts


def _indexed_frame_before(source: FileInput, end: int) -> tuple[int, _FrameLayout] | None:
    for stop in _possible_ends(source, end):
        with contextlib.suppress(KraftError):
            if found := _read_index(source, stop):
                return found
    return None


def _read_index(source: FileInput, end: int) -> tuple[int, _FrameLayout] | None:
    source.seek(max(end - LENGTH_BYTES - CHECK_BYTES, 0))
    offset = end - int.from_bytes(source.read(LENGTH_BYTES), "little")
    if not 0 < offset < end:
        return None
    head = head_at(source, offset)
    if head.kind != Kind.INDEX or offset + head.record_length != end:
        return None
    fields, blocks = Fields(read_body(source.read, head).body), []
    while fields.remaining > DIGEST_BYTES + LENGTH_BYTES:
        length = fields.number("length of a block", 1, offset)
        blocks.append((length, fields.number("size of a block", 0, MAX_BLOCK)))
        offset -= length
    sound = blocks and sum(size for _, size in blocks) == head.position
    return (offset, _FrameLayout(head.tag, blocks, end)) if sound else None
