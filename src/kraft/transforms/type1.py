"""The private part of a Type 1 font, without the two layers of cipher that make it look like noise.

The cipher and its keys are public: chapter 7 of Adobe's *Type 1 Font Format*. The whole part is
under `eexec`, and within it each glyph's program, or charstring, is encrypted again.
"""

import re

import numpy as np

from kraft.errors import CorruptError
from kraft.jit import Array, i64, kernel
from kraft.models.piece import Bytes, Progress
from kraft.support.wire import Fields
from kraft.transforms.transform import Transform

EEXEC_KEY, _CHARSTRING_KEY = 55665, 4330
# It lies outside the charstrings, so both directions find it in the same places.
_LENGTH = re.compile(rb" (\d{1,5}) (?:RD|-\|) ")


@kernel
def apply_cipher(data: Array, key: int, encrypting: bool) -> None:
    for position in range(len(data)):
        given = i64(data[position])
        data[position] = result = given ^ key >> 8
        key = ((result if encrypting else given) + key) * 52845 + 22719 & 0xFFFF


def _apply_to_charstrings(private: Bytes, encrypting: bool) -> None:
    position, view = 0, private.data
    while found := _LENGTH.search(view, position):
        position = found.end() + int(found[1])
        apply_cipher(private[found.end() : position], _CHARSTRING_KEY, encrypting)


def _join(content: Bytes, note: Fields, most: int, progress: Progress) -> Bytes:
    if note.remaining or len(content) > most:
        raise CorruptError("a Type 1 font does not fit its place")
    _apply_to_charstrings(private := content.copy(), True)
    apply_cipher(private, EEXEC_KEY, True)
    progress(0)
    return private


def _split(data: Bytes, _: None, progress: Progress) -> tuple[Bytes, bytes] | None:
    apply_cipher(content := data.copy(), EEXEC_KEY, False)
    _apply_to_charstrings(content, False)
    again = _join(content, Fields(b""), len(data), progress)
    return (content, b"") if np.array_equal(again, data) else None


TRANSFORM = Transform("Type 1", "font", _split, _join, holds_files=False)
