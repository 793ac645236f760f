"""Base64 text (RFC 4648) as the bytes that it spells, and a note of how it was laid out.

Padding is no part of a region: it stays among the plain bytes that follow.
"""

import binascii
from typing import NamedTuple, Self

import numpy as np

from kraft.errors import CorruptError
from kraft.models.piece import Bytes, Progress
from kraft.support.wire import Fields, varints
from kraft.transforms.transform import Transform

_NARROWEST, _LONGEST_SPELLING = 16, 64
_WIDEST = 1 << 16
_TOO_LONG = "base64 text is longer than its place"
# What a spelling stands for is first marked by a byte that no spelling may hold.
_MARKS = b"\0", b"\1", b"\2"
_TO_MARKS = bytes.maketrans(b"+/", b"\1\2")


class Layout(NamedTuple):
    """The digits in each line, or 0 if there is only one, and those in the first line."""

    width: int
    first: int
    line_break: bytes
    plus: bytes
    slash: bytes

    @property
    def spellings(self) -> tuple[bytes, bytes, bytes]:
        return self.line_break, self.plus, self.slash

    def to_bytes(self) -> bytes:
        spellings = b"".join(varints(len(each)) + each for each in self.spellings)
        return varints(self.width, self.width - self.first) + spellings

    @classmethod
    def read(cls, note: Fields) -> Self:
        width = note.number("width of a line", 0, _WIDEST)
        first = width - note.number("indent of the first line", 0, width)
        lengths = (note.number("length of a spelling", 1, _LONGEST_SPELLING) for _ in _MARKS)
        spellings = [bytes(note.take(length)) for length in lengths]
        if 0 < width < _NARROWEST or min(b"".join(spellings)) < len(_MARKS):
            raise CorruptError("the layout of base64 text is impossible")
        return cls(width, first, *spellings)


def _join(content: Bytes, note: Fields, most: int, progress: Progress) -> Bytes:
    layout = Layout.read(note)
    if len(content) > most:
        raise CorruptError(_TOO_LONG)
    text = binascii.b2a_base64(content.data, newline=False).rstrip(b"=").translate(_TO_MARKS)
    if layout.width:
        ends = np.arange(layout.first, len(text), layout.width)
        text = np.insert(np.frombuffer(text, np.uint8), ends, 0).tobytes()
    marked = list(zip(_MARKS, layout.spellings, strict=True))
    if len(text) + sum(text.count(mark) * (len(each) - 1) for mark, each in marked) > most:
        raise CorruptError(_TOO_LONG)
    for mark, spelling in marked:
        text = text.replace(mark, spelling)
    progress(0)
    return np.frombuffer(text, np.uint8)


def _split(data: Bytes, layout: Layout, progress: Progress) -> tuple[Bytes, bytes] | None:
    digits, note = data.tobytes(), layout.to_bytes()
    for spelling, plain in zip(layout.spellings, (b"", b"+", b"/"), strict=True):
        digits = digits.replace(spelling, plain)
    try:
        content = np.frombuffer(binascii.a2b_base64(digits + b"=="), np.uint8)
        del digits
        again = _join(content, Fields(note), len(data), progress)
    except (binascii.Error, CorruptError):
        return None
    return (content, note) if np.array_equal(again, data) else None


TRANSFORM = Transform("base64", "text", _split, _join, holds_files=True)
