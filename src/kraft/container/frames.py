"""The order of records in a frame, and the index that ends it."""

from collections.abc import Iterator

import xxhash

from kraft.container.records import (
    CHECK_BYTES,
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


def read_records(read: Read) -> Iterator[Record]:
    """Every record of every frame, each checked to be whole and in its place."""
    frame = Frame()
    head = read_head(read, at_start=True)
    while head:
        if frame.ended:
            frame = Frame()
        record = read_body(read, head)
        frame.accept(record)
        yield record
        head = read_head(read)
    if not frame.ended:
        raise cut_short()
