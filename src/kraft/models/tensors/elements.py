"""The types of a tensor's elements, and the words that the models take them as."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from kraft.errors import CorruptError, NewerFormatError
from kraft.support.wire import Fields, varints

SMALLEST_COUNT = 16
"""The fewest elements in a payload: one vector."""


class Packing(IntEnum):
    """Where an element keeps its word."""

    WHOLE = 0
    UPPER_HALF = 1
    """A float32 that holds a bfloat16."""
    AS_FLOAT16 = 2
    """A float32 that holds a float16."""


@dataclass(frozen=True, slots=True)
class Element:
    """A word is a sign, an exponent and `mantissa` bits, or an integer if `mantissa` is 0."""

    width: int
    mantissa: int = 0
    packing: int = Packing.WHOLE.value

    @property
    def word_bytes(self) -> int:
        return 2 if self.packing else self.width

    def pack(self) -> bytes:
        return varints(self.width, self.mantissa, self.packing)

    @classmethod
    def read(cls, fields: Fields) -> Self:
        element = cls(*bytes(fields.take(3)))
        if element not in KNOWN:
            raise NewerFormatError(f"it uses tensor element {element.pack().hex()}")
        return element

    def count_in(self, size: int) -> int:
        """The number of elements in a piece of `size` bytes."""
        if size % self.width or size < SMALLEST_COUNT * self.width:
            raise CorruptError(f"a piece of {size} bytes does not suit its tensor's elements")
        return size // self.width


BYTE, BFLOAT16, FLOAT16, FLOAT32 = Element(1), Element(2, 7), Element(2, 10), Element(4, 23)
CONVERTIBLE = BFLOAT16, FLOAT16, FLOAT32
BFLOAT16_IN_32 = Element(4, 7, Packing.UPPER_HALF.value)
FLOAT16_IN_32 = Element(4, 10, Packing.AS_FLOAT16.value)

ELEMENTS = {
    "BF16": BFLOAT16,
    "F16": FLOAT16,
    "F32": FLOAT32,
    "C64": Element(8),
    **dict.fromkeys(["F8_E4M3", "F8_E4M3FNUZ"], Element(1, 3)),
    **dict.fromkeys(["F8_E5M2", "F8_E5M2FNUZ"], Element(1, 2)),
    **dict.fromkeys(["BOOL", "I8", "U8", "F8_E8M0"], BYTE),
    **dict.fromkeys(["I16", "U16"], Element(2)),
    **dict.fromkeys(["I32", "U32"], Element(4)),
    **dict.fromkeys(["F64", "I64", "U64"], Element(8)),
    "C128": Element(16),
}
"""By safetensors' names for the types. Any other type, such as one of 4 bits, is taken as bytes."""

KNOWN = {
    *(Element(width) for width in (1, 2, 4, 8, 16)),
    *(Element(1, 2), Element(1, 3), BFLOAT16, FLOAT16, FLOAT32, BFLOAT16_IN_32, FLOAT16_IN_32),
}
"""What a payload may hold, whichever of them an encoder still chooses."""
