"""Where each block of a seekable file lies, found without decoding anything."""

import bisect
import contextlib
from dataclasses import dataclass

from kraft.container.attributes import PEEKED_BYTES, Attribute, attribute_types
from kraft.container.frames import DIGEST_BYTES, LENGTH_BYTES, Frame
from kraft.container.records import (
    CHECK_BYTES,
    MAX_BLOCK,
    Buffer,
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

    def __init__(self, source: FileInput) -> None:
        self.entries: list[Entry] = []
        self.frames = 0
        self.size = 0
        self.stored_size = source.size()
        self.fault: KraftError | None = None
        self._source = source
        indexed = self._read_indexes()
        offset = 0
        try:
            while offset < self.stored_size or not self.frames:
                layout = indexed.get(offset)
                offset = self._add_indexed(offset, layout) if layout else self._walk_frame(offset)
                self.frames += 1
        except KraftError as fault:
            self.fault = fault

    def locate(self, start: int) -> int:
        """The number of the block that holds byte `start` of the data."""
        return bisect.bisect(self.entries, start, key=lambda entry: entry.start) - 1

    def read(self, number: int) -> Record:
        """A block's record, checked to be the one that the map promises."""
        entry = self.entries[number]
        self._source.seek(entry.offset)
        head = self._read_head()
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
        return self._any_frame_has(Attribute.LOSSY)

    def holds_model(self) -> bool:
        """Whether any frame carries a model, and so its samples."""
        return self._any_frame_has(Attribute.MODEL)

    def _any_frame_has(self, attribute: Attribute) -> bool:
        firsts = (entry for entry in self.entries if not entry.position)
        return any(attribute in self._attribute_types(entry) for entry in firsts)

    def _attribute_types(self, entry: Entry) -> list[int]:
        self._source.seek(entry.offset)
        try:
            length = self._read_head().body_length
        except KraftError:
            return []
        start = self._source.offset

        def peek(offset: int) -> Buffer:
            self._source.seek(start + min(offset, length))
            return self._source.read(max(min(length - offset, PEEKED_BYTES), 0))

        return list(attribute_types(peek))

    def _read_head(self) -> Head:
        head = read_head(self._source.read, at_start=not self._source.offset)
        if head is None:
            raise cut_short()
        return head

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
            self._source.seek(offset)
            head = self._read_head()
            if offset + head.record_length > self.stored_size:
                raise cut_short()
            if head.kind == Kind.INDEX:
                frame.accept(read_body(self._source.read, head))
            else:
                frame.accept(Record(head, memoryview(self._source.read(CHECK_BYTES))))
                self._add(offset, head.record_length, frame.tag, head.position, head.size)
            offset += head.record_length
        return offset

    def _read_indexes(self) -> dict[int, _FrameLayout]:
        """The frames at the end of the file that have an index, by their offsets."""
        layouts, end = {}, self.stored_size
        with contextlib.suppress(KraftError):
            while end > 0 and (found := self._read_index(end)):
                end, layout = found
                layouts[end] = layout
        return layouts

    def _read_index(self, end: int) -> tuple[int, _FrameLayout] | None:
        self._source.seek(max(end - LENGTH_BYTES - CHECK_BYTES, 0))
        offset = end - int.from_bytes(self._source.read(LENGTH_BYTES), "little")
        if offset <= 0:
            return None
        self._source.seek(offset)
        head = self._read_head()
        if head.kind != Kind.INDEX or offset + head.record_length != end:
            return None
        fields, blocks = Fields(read_body(self._source.read, head).body), []
        while fields.remaining > DIGEST_BYTES + LENGTH_BYTES:
            length = fields.number("length of a block", 1, offset)
            blocks.append((length, fields.number("size of a block", 0, MAX_BLOCK)))
            offset -= length
        sound = blocks and sum(size for _, size in blocks) == head.position
        return (offset, _FrameLayout(head.tag, blocks, end)) if sound else None
