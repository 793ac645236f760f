"""Find the encrypted part of a Type 1 font, as a PDF or a `.pfb` file holds it."""

import re

import numpy as np

from kraft.formats.packed import Packed
from kraft.formats.regions import Member, Parser, Recogniser
from kraft.models.piece import Codec
from kraft.transforms.type1 import EEXEC_KEY, apply_cipher

_PEEKS = 1 << 16, 1 << 19, 1 << 22
# A `.pfb` file has the header of a binary segment here.
_START = re.compile(rb"currentfile eexec[ \t\r\n]+(\x80\x02.{4})?", re.DOTALL)
_END = re.compile(rb"currentfile closefile\s?")


class _Font(Packed):
    # Subsets of a font start alike, but what a match leaves of one is noise.
    most_matched = 0.95


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    if not member.allowance.may_nest(member.start):
        return member.start
    for count in _PEEKS:
        font = yield from member.peek(member.start, count)
        if not (start := _START.search(font)):
            break
        private = np.frombuffer(font, np.uint8)[start.end() :].copy()
        apply_cipher(private, EEXEC_KEY, False)
        if end := _END.search(private.data):
            first, size = member.start + start.end(), end.end()
            yield _Font(first, first + size, Codec.TYPE1, None, size, member, None)
            return first + size
        if len(font) < count or (member.end_mark and member.end_mark in font):
            break
    return member.start
