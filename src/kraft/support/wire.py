"""Variable-length integers and byte strings, from which every stored header is built."""

from collections.abc import Collection
from typing import Any

from kraft.errors import CorruptError, NewerFormatError

MAX_VARINT_BYTES = 10
LARGEST_VARINT = (1 << 7 * MAX_VARINT_BYTES) - 1
_PAST_THE_END = "a field runs past the end of its header"


def varints(*values: int) -> bytes:
    """Unsigned LEB128: seven bits a byte, the lowest first, the top bit set on all but the last."""
    out = bytearray()
    for value in values:
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def zigzag(value: Any) -> Any:
    """Number 0, -1, 1, -2, 2 and so on from 0 up, for a 64-bit integer or an array of them."""
    return value << 1 ^ value >> 63


def unzigzag(code: Any) -> Any:
    return code >> 1 ^ -(code & 1)


class Fields:
    """Reads the fields of an untrusted header in order. Each number comes with its bounds."""

    def __init__(self, stored: bytes | bytearray | memoryview) -> None:
        self._stored = memoryview(stored)
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self._stored) - self.position

    def take(self, count: int) -> memoryview:
        start, stop = self.position, self.position + count
        if stop > len(self._stored):
            raise CorruptError(_PAST_THE_END)
        self.position = stop
        return self._stored[start:stop]

    def rest(self) -> memoryview:
        return self.take(self.remaining)

    def number(self, name: str, low: int, high: int) -> int:
        """The next varint, which must lie between `low` and `high`, both included."""
        value, shift, position = 0, 0, self.position
        try:
            while (byte := self._stored[position]) > 127:
                value, shift, position = value | (byte & 127) << shift, shift + 7, position + 1
                if shift == 7 * MAX_VARINT_BYTES:
                    raise CorruptError(f"the {name} is longer than {MAX_VARINT_BYTES} bytes")
        except IndexError:
            raise CorruptError(_PAST_THE_END) from None
        value, self.position = value | byte << shift, position + 1
        if low <= value <= high:
            return value
        raise CorruptError(f"the {name} is {value}, outside {low} to {high}")

    def choice(self, name: str, known: Collection[int]) -> int:
        """The next varint, which is an id. One that is not `known` belongs to a later release."""
        value = self.number(name, 0, LARGEST_VARINT)
        if value not in known:
            raise NewerFormatError(f"it uses {name} {value}")
        return value

    def sized(self, name: str) -> memoryview:
        """Bytes that follow their length."""
        return self.take(self.number(f"length of {name}", 0, self.remaining))
