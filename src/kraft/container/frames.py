"""The order of records in a frame, and the index that ends it."""

from collections.abc import Iterator

import xxhash

from kraft.container.records import (
    CHECK_BYTES,
    MAGIC,
    Buffer,
    Head,
    Kind,
    Read,
    Record,
    cut_short,
    damaged,
    read_body,
    read_head,
    seal,
)
from kraft.support.wire import varints

DIGEST_BYTES = 8
LENGTH_BYTES = 4
_MOST_ZEROS_AT_ONCE = 1 << 20


class Frame:
    """What the blocks so far say of their frame. Writers and readers build the same index."""

    def __init__(self) -> None:
        self.tag = b""
        self.position = 0
        self.ended = False
        self._entries = bytearray()
        self._digest = xxhash.xxh3_64()

    def add_block(self, head: Head, content_check: bytes) -> None:
        self.tag = self.tag or content_check
        self.position += head.size
        self.ended = head.kind == Kind.ONLY_BLOCK
        self._entries += varints(head.record_length, head.size)
        self._digest.update(content_check)

    def index(self) -> list[Buffer]:
        """The stored parts of the record that ends a frame of several blocks."""
        head, body = self._index()
        return seal(head, [body])

    def accept(self, record: Record) -> None:
        """Take the next record, unless it is out of place."""
        head = record.head
        if head.tag != self.tag or head.position != self.position:
            raise damaged(f"a block is missing or out of place at byte {self.position} of a frame")
        if head.kind == Kind.INDEX:
            if not self.tag or (head, bytes(record.body)) != self._index():
                raise damaged("a frame's index does not match its blocks")
            self.ended = True
        elif head.kind == Kind.ONLY_BLOCK and self.tag:
            raise damaged("a frame has no index")
        else:
            self.add_block(head, bytes(record.body[:CHECK_BYTES]))

    def _index(self) -> tuple[Head, bytes]:
        body = bytes(self._entries) + self._digest.intdigest().to_bytes(DIGEST_BYTES, "little")
        head = Head(Kind.INDEX, self.tag, self.position, 0, len(body) + LENGTH_BYTES)
        return head, body + head.record_length.to_bytes(LENGTH_BYTES, "little")


class PaddedInput:
    """Reads frames that may be followed by zeros, as tar and tapes add them to fill a block."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._ahead = memoryview(b"")

    def read(self, count: int) -> Buffer:
        if not self._ahead:
            return self._read(count)
        part, self._ahead = self._ahead[:count], self._ahead[count:]
        return part if len(part) == count else bytes(part) + self._read(count - len(part))

    def skip_zeros(self) -> None:
        """Without zeros this reads only the next marker, so it never waits on a pipe for more."""
        count = len(MAGIC)
        while part := self._ahead or self._read(count):
            self._ahead = memoryview(part if part[0] else bytes(part).lstrip(b"\0"))
            if self._ahead:
                return
            count = min(2 * count, _MOST_ZEROS_AT_ONCE)


def read_records(read: Read) -> Iterator[Record]:
    """Every record of every frame, each checked to be whole and in its place."""
    frame, source = Frame(), PaddedInput(read)
    head = read_head(source.read, at_start=True)
    while head:
        if frame.ended:
            frame = Frame()
        record = read_body(source.read, head)
        frame.accept(record)
        yield record
        if frame.ended:
            source.skip_zeros()
        head = read_head(source.read)
    if not frame.ended:
        raise cut_short()
