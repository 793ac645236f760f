"""The typed attributes of a block. An unknown even type stops a reader; an odd one is skipped."""

import contextlib
from collections.abc import Callable, Iterator
from enum import IntEnum

from kraft.container.records import CHECK_BYTES, Buffer
from kraft.errors import KraftError, NewerFormatError
from kraft.support.wire import Fields, varints

PEEKED_BYTES = 20
"""Enough for two varints."""
_MAX_ATTRIBUTES = 255
_MAX_TYPE = (1 << 32) - 1


class Attribute(IntEnum):
    KEEP = 0
    LOSSY = 1
    COPIES = 2
    BASE = 4
    MODEL = 6


def pack_attributes(attributes: dict[Attribute, bytes]) -> bytes:
    stored = [varints(kind, len(value)) + value for kind, value in sorted(attributes.items())]
    return varints(len(stored)) + b"".join(stored)


def read_attributes(fields: Fields, last: int = _MAX_TYPE) -> dict[Attribute, Fields]:
    """The attributes that this release knows, up to the type `last`."""
    attributes, kind = {}, -1
    for _ in range(fields.number("number of attributes", 1, _MAX_ATTRIBUTES)):
        kind = fields.number("type of an attribute", kind + 1, _MAX_TYPE)
        if kind > last:
            break
        value = fields.sized("an attribute")
        if kind in list(Attribute):
            attributes[Attribute(kind)] = Fields(value)
        elif kind % 2 == 0:
            raise NewerFormatError(f"it has an attribute of type {kind}")
    return attributes


def find_attribute(body: Buffer, kind: Attribute) -> memoryview | None:
    """One attribute of a block, for which no later one is read."""
    fields = Fields(memoryview(body)[CHECK_BYTES:])
    has_attributes = fields.number("piece count", 0, _MAX_TYPE) % 2
    value = read_attributes(fields, kind).get(kind) if has_attributes else None
    return value.rest() if value else None


def attribute_types(peek: Callable[[int], Buffer]) -> Iterator[int]:
    """The types of a block's attributes, up to any damage. Their values are not read.

    `peek` gives the body from an offset on, or at least `PEEKED_BYTES` of it.
    """
    with contextlib.suppress(KraftError):
        fields = Fields(peek(CHECK_BYTES))
        has_attributes = fields.number("piece count", 0, _MAX_TYPE) % 2
        count = fields.number("number of attributes", 1, _MAX_ATTRIBUTES) if has_attributes else 0
        offset = CHECK_BYTES + fields.position
        for _ in range(count):
            fields = Fields(peek(offset))
            yield fields.number("type of an attribute", 0, _MAX_TYPE)
            offset += fields.number("length of an attribute", 0, _MAX_TYPE) + fields.position


def says_lossy(body: Buffer) -> bool:
    """Whether a block is an approximation."""
    return Attribute.LOSSY in attribute_types(lambda offset: memoryview(body)[offset:])
