"""Records, the checked envelopes that a .kft file is a sequence of."""

import binascii
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum

import xxhash

from kraft.errors import CorruptError, NewerFormatError, NotKraftError, TruncatedError
from kraft.support.wire import MAX_VARINT_BYTES, Fields, varints

Buffer = bytes | bytearray | memoryview

Read = Callable[[int], Buffer]
"""Returns as many bytes as asked for, or fewer at the end of the input."""

MAGIC = b"\x8bKFT"
"""Starts the first record of a frame."""
MARKER = b"\x8bKFc"
"""Starts each later record, so that it can be found after damage."""

CHECK_BYTES = 4
MAX_HEAD = len(MARKER) + CHECK_BYTES + 4 * MAX_VARINT_BYTES + 2
MAX_BLOCK = 1 << 26
MAX_BODY = 1 << 27
MAX_POSITION = (1 << 63) - 1


class Kind(IntEnum):
    ONLY_BLOCK = 0
    BLOCK = 1
    INDEX = 2


def checksum(*parts: Buffer, seed: int = 0) -> bytes:
    digest = xxhash.xxh3_64(seed=seed)
    for part in parts:
        digest.update(part)
    return digest.intdigest().to_bytes(8, "little")[:CHECK_BYTES]


def _head_check(fields: Buffer) -> bytes:
    return binascii.crc_hqx(fields, 0).to_bytes(2, "little")


def _between(start: str, what: str, end: str) -> str:
    """A finding inside a nested frame has been through here before."""
    return start + what.removeprefix(start).removesuffix(end) + end


def damaged(what: str) -> CorruptError:
    remedy = "; `kraft --salvage` recovers what is intact"
    return CorruptError(_between("the data is damaged: ", what, remedy))


def too_new(what: str) -> NewerFormatError:
    remedy = "; upgrade kraft to read it"
    return NewerFormatError(_between("the data is in a newer format: ", what, remedy))


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Give the bare findings of fields and models their remedy."""
    try:
        yield
    except CorruptError as error:
        raise damaged(str(error)) from None
    except NewerFormatError as error:
        raise too_new(str(error)) from None


def cut_short() -> TruncatedError:
    return TruncatedError(
        "the data is truncated; get the whole file, or recover its start with `kraft --salvage`"
    )


@dataclass(frozen=True, slots=True)
class Head:
    """The start of a record. `tag` names the frame, and is empty in the frame's first record."""

    kind: int
    tag: bytes
    position: int
    size: int
    body_length: int

    def pack(self) -> bytes:
        start = MARKER + self.tag + varints(self.position) if self.tag else MAGIC
        fields = start + varints(self.kind, self.size, self.body_length)
        return fields + _head_check(fields)

    @property
    def record_length(self) -> int:
        return len(self.pack()) + self.body_length + CHECK_BYTES

    def validate(self) -> None:
        if self.kind > Kind.INDEX:
            raise too_new(f"it has a record of kind {self.kind}")
        if self.size > MAX_BLOCK or self.body_length > MAX_BODY:
            raise damaged("a block declares a size past the format's limit")
        if self.position > MAX_POSITION - self.size:
            raise damaged("a block declares a position past the format's limit")


@dataclass(frozen=True, slots=True)
class Record:
    """A record whose stored bytes have been checked."""

    head: Head
    body: memoryview

    @property
    def tag(self) -> bytes:
        """The tag of its frame, which is the content check of the frame's first block."""
        return self.head.tag or bytes(self.body[:CHECK_BYTES])


def seal(head: Head, body: list[Buffer]) -> list[Buffer]:
    """The stored parts of a record."""
    start = head.pack()
    return [start, *body, checksum(start, *body)]


def _exactly(read: Read, count: int) -> Buffer:
    stored = read(count)
    if len(stored) < count:
        raise cut_short()
    return stored


def _varint(read: Read) -> int:
    stored = bytearray(_exactly(read, 1))
    while stored[-1] > 127:
        if len(stored) == MAX_VARINT_BYTES:
            raise damaged("a block header holds an endless number")
        stored += _exactly(read, 1)
    value = Fields(stored).number("number", 0, 1 << 7 * MAX_VARINT_BYTES)
    if varints(value) != stored:
        raise damaged("a block header holds a padded number")
    return value


def read_head(read: Read, *, at_start: bool = False) -> Head | None:
    """The next head, or None if the input ends before it. Reads no byte beyond the head."""
    marker = bytes(read(len(MAGIC)))
    if not marker and not at_start:
        return None
    if not (MAGIC.startswith(marker) or MARKER.startswith(marker)):
        if at_start:
            raise NotKraftError("the data is not in kraft's format; check which tool wrote it")
        raise damaged("foreign bytes stand where a block or the end should be")
    if len(marker) < len(MAGIC):
        raise cut_short()
    tag = bytes(_exactly(read, CHECK_BYTES)) if marker == MARKER else b""
    position = _varint(read) if tag else 0
    head = Head(_varint(read), tag, position, _varint(read), _varint(read))
    if _exactly(read, 2) != head.pack()[-2:]:
        raise damaged("a block header fails its check")
    head.validate()
    return head


def read_body(read: Read, head: Head) -> Record:
    """The rest of the record that starts with `head`."""
    stored = memoryview(_exactly(read, head.body_length + CHECK_BYTES)).toreadonly()
    body = stored[:-CHECK_BYTES]
    if checksum(head.pack(), body) != stored[-CHECK_BYTES:]:
        raise damaged(f"the block at byte {head.position} of its frame fails its check")
    return Record(head, body)
