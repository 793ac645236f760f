"""The binary Netpbm formats: PBM, PGM, PPM and PAM."""

import re

from kraft.formats.rasters import strips
from kraft.formats.regions import Member, Parser, Recogniser
from kraft.models.pixels.layouts import MAX_CHANNELS, Layout, Sample

_LONGEST_HEADER = 1 << 12
_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,9})"
_CLASSIC = re.compile(rb"P(?:4%s%s|([56])%s%s%s)(?:#[^\r\n]*+)?\s" % ((_NUMBER,) * 5))
_PAM = re.compile(rb"P7\s(.*?)^ENDHDR\r?\n", re.DOTALL | re.MULTILINE)
_PAM_FIELD = re.compile(rb"^\s*+(\w++)[ \t]++(\d{1,9})\s*$", re.MULTILINE)


def _layout(height: int, width: int, channels: int, greatest: int) -> Layout | None:
    if not (0 < channels <= MAX_CHANNELS and 0 < greatest < 1 << 16):
        return None
    return Layout(height, width, channels, Sample.U8 if greatest < 256 else Sample.U16_BIG)


def _read_header(start: bytes) -> tuple[Layout | None, int]:
    """The layout, and the header's length."""
    if found := _CLASSIC.match(start):
        if not found[3]:
            return Layout(int(found[2]), -(-int(found[1]) // 8) * 8, 1, Sample.BIT), found.end()
        channels = 1 if found[3] == b"5" else 3
        return _layout(int(found[5]), int(found[4]), channels, int(found[6])), found.end()
    if found := _PAM.match(start):
        fields = dict(_PAM_FIELD.findall(found[1]))
        numbers = (int(fields.get(name, 0)) for name in (b"HEIGHT", b"WIDTH", b"DEPTH", b"MAXVAL"))
        return _layout(*numbers), found.end()
    return None, 0


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    layout, length = _read_header((yield from member.peek(member.start, _LONGEST_HEADER)))
    if not layout or not layout.size or member.start + length + layout.size > member.stop:
        return member.start
    yield from strips(member.start + length, layout)
    return member.start + length + layout.size
