"""The typed attributes of a block. An unknown even type stops a reader; an odd one is skipped."""

import contextlib
from collections.abc import Iterator
from enum import IntEnum

from kraft.container.records import CHECK_BYTES, Buffer
from kraft.errors import KraftError, NewerFormatError
from kraft.models.registry import MAX_PIECES
from kraft.support.wire import Fields, varints

_MAX_ATTRIBUTES = 255
_MAX_TYPE = (1 << 32) - 1


class Attribute(IntEnum):
    KEEP = 0
    LOSSY = 1
    MATCHES = 2
    MEMBERS = 3
    BASE = 4
    MODEL = 6


def pack_attributes(attributes: dict[Attribute, bytes]) -> bytes:
    stored = [varints(kind, len(value)) + value for kind, value in sorted(attributes.items())]
    return varints(len(stored)) + b"".join(stored)


def _entries(fields: Fields) -> Iterator[tuple[int, memoryview]]:
    kind = -1
    for _ in range(fields.number("number of attributes", 1, _MAX_ATTRIBUTES)):
        kind = fields.number("type of an attribute", kind + 1, _MAX_TYPE)
        yield kind, fields.sized("an attribute")


def read_attributes(entries: Iterator[tuple[int, memoryview]]) -> dict[Attribute, Fields]:
    """The attributes that this release knows."""
    attributes = {}
    for kind, value in entries:
        if kind in list(Attribute):
            attributes[Attribute(kind)] = Fields(value)
        elif kind % 2 == 0:
            raise NewerFormatError(f"it has an attribute of type {kind}")
    return attributes


def read_prefix(fields: Fields) -> tuple[int, Iterator[tuple[int, memoryview]]]:
    """From the start of a block's body: its number of pieces, and its attributes of any type."""
    fields.take(CHECK_BYTES)
    count, has_attributes = divmod(fields.number("piece count", 0, 2 * MAX_PIECES + 1), 2)
    return count, _entries(fields) if has_attributes else iter(())


def find_attribute(body: Buffer, kind: Attribute) -> memoryview | None:
    """One attribute of a block, for which no later one is read."""
    _, entries = read_prefix(Fields(body))
    return next((value for found, value in entries if found == kind), None)


def says_lossy(body: Buffer) -> bool:
    """Whether a block is an approximation. The start of its body is enough."""
    with contextlib.suppress(KraftError):
        return find_attribute(body, Attribute.LOSSY) is not None
    return False
