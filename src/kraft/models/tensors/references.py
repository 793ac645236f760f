"""How a payload names a stretch of a tensor in its base."""

from dataclasses import dataclass
from typing import Protocol, Self

import xxhash

from kraft.models.piece import Bytes
from kraft.models.tensors.elements import CONVERTIBLE, Element
from kraft.support.wire import Fields, varints

_DIGEST_BYTES = 8
_LONGEST_NAME = 1 << 10
_LARGEST = (1 << 63) - 1


def digest_of(data: Bytes) -> bytes:
    return xxhash.xxh3_64_digest(data.data)


@dataclass(frozen=True)
class Reference:
    """The digest says which bytes are meant. The name and the size only help to find them."""

    name: str
    element: Element
    tensor_size: int
    offset: int
    length: int
    digest: bytes

    def pack(self) -> bytes:
        name = self.name.encode(errors="replace")[:_LONGEST_NAME]
        place = varints(self.tensor_size, self.offset, self.length)
        return varints(len(name)) + name + self.element.pack() + place + self.digest

    @classmethod
    def read(cls, fields: Fields, most_elements: int) -> Self:
        name = bytes(fields.take(fields.number("length of a name", 0, _LONGEST_NAME)))
        element, size = Element.read(fields), fields.number("size of a base tensor", 1, _LARGEST)
        offset = fields.number("offset in a base tensor", 0, size)
        longest = min(size - offset, most_elements * element.width)
        length = fields.number("length in a base tensor", 1, longest)
        digest = bytes(fields.take(_DIGEST_BYTES))
        return cls(name.decode(errors="replace"), element, size, offset, length, digest)


@dataclass(frozen=True)
class Counterpart:
    """The base of `count` elements. It is filled up with zeros, as for a grown vocabulary."""

    count: int
    reference: Reference
    data: Bytes


def can_stand_for(source: Element, target: Element) -> bool:
    return source == target or (source in CONVERTIBLE and target in CONVERTIBLE)


class BaseTensors(Protocol):
    def fetch(self, reference: Reference) -> Bytes:
        """The read-only bytes that `reference` names. Raises `BaseError` if they are not there."""
