"""Find where base64 text ends, and how its lines are laid out."""

import numpy as np

from kraft.formats import signatures
from kraft.formats.packed import Packed
from kraft.formats.regions import LONGEST, Member, Parser, Recogniser
from kraft.models.piece import Codec
from kraft.transforms.base64 import Layout

_FIRST_PEEK = 1 << 12
_SPELLINGS = {b"\\": b"\\/"}


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    texts, count = np.zeros(1, signatures.TEXT), _FIRST_PEEK
    while True:
        window = yield from member.peek(member.start, count)
        # What is too long for one region stops after whole groups, so that the rest is in step.
        end = signatures.measure(texts, np.frombuffer(window, np.uint8), len(window) < LONGEST)
        if end + signatures.LONGEST_BREAK < count or count >= LONGEST:
            break
        count *= 4
    stop, digits, _, first, width, break_start, break_length, _, spelled = texts[0].item()
    if digits < signatures.FEWEST_DIGITS:
        return member.start
    plus, slash = (
        _SPELLINGS.get(own := bytes([byte or usual]), own)
        for byte, usual in zip(spelled, b"+/", strict=True)
    )
    line_break = window[break_start : break_start + break_length] if width else b"\n"
    layout, size = Layout(width, min(first, width), line_break, plus, slash), digits * 3 // 4
    yield Packed(member.start, member.start + stop, Codec.BASE64, layout, size, member, recognise)
    return int(member.start + stop)
