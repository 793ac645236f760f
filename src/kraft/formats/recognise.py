"""The table of formats, and parsing a file by it. A parser is imported when it is needed.

A new format is a row here, and a module of that name with a `parse`. If the parser finds the
file's end by itself, a signature in `EMBEDDED` lets such files be found inside any other.
"""

import functools
import importlib
import re
from collections.abc import Callable

from kraft.formats.regions import Member, Parser, Recogniser, Trail

_MAX_DEPTH = 4
_SMALLEST_SCANNED = 64
SIGNATURE_BYTES = 512
_TAR_CHECK, _TAR_RECORD = slice(148, 156), 512
_OCTAL = re.compile(rb" *([0-7]+)[ \0]*")


def is_tar_header(record: bytes) -> bool:
    """By its checksum, since v7 headers and volume labels have no magic number."""
    digits = _OCTAL.fullmatch(check := record[_TAR_CHECK])
    if not digits or len(record) != _TAR_RECORD:
        return False
    return int(digits[1], 8) == sum(record) - sum(check) + sum(b" " * len(check))


def _starts(pattern: bytes) -> Callable[[bytes], object]:
    return re.compile(pattern, re.DOTALL).match


# The first two start with a name or a length, which may spell any of the signatures below.
FORMATS: dict[str, Callable[[bytes], object]] = {
    "tar": is_tar_header,
    "safetensors": _starts(rb".{4}\0{4}\s*\{"),
    "zip": _starts(rb"PK\x03\x04"),
    "gzip": _starts(rb"\x1f\x8b\x08"),
    "png": _starts(rb"\x89PNG\r\n\x1a\n"),
    "jpeg": _starts(rb"\xff\xd8\xff"),
    "pnm": _starts(rb"P[4-7][\s#]"),
    "npy": _starts(rb"\x93NUMPY"),
    "gguf": _starts(rb"GGUF[\x02\x03]\0\0\0"),
    "wav": _starts(rb"(RIFF|RIFX|RF64|BW64).{4}WAVE"),
    "aiff": _starts(rb"FORM.{4}AIF[FC]"),
    "bmp": _starts(rb"BM.{12}[\x0c\x28\x34\x38\x6c\x7c]\0\0\0"),
    "dicom": _starts(rb".{128}DICM|\x08\0[\0-\x16]\0([A-Z]{2}|.\0\0\0).{2,66}\x08\0[\1-\x23]\0"),
    "tiff": _starts(rb"II[*+]\0|MM\0[*+]"),
    "type1": _starts(rb"(\x80\x01.{4})?%!(PS-AdobeFont|FontType1|PS-Adobe-3.0 Resource-Font)"),
    # These two have no signature, only a few values in their first fields.
    "onnx": _starts(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]"),
    "tga": _starts(rb".(\0[\x02\x03]\0{4}|\x01[\x01\x02].{4}).{9}[\x08\x0f\x10\x18\x20][\0-\x3f]"),
}
EMBEDDED = (b"\x1f\x8b\x08", b"\x89PN", b"\xff\xd8\xff")
"""The first three bytes of the files that the scanner looks for: gzip, PNG and JPEG."""


def format_of(start: bytes) -> str | None:
    """The name of the format that a file with these first bytes seems to have."""
    for name, sniff in FORMATS.items():
        if sniff(start):
            return name
    return None


@functools.cache
def parser_for(name: str) -> Callable[[Member, Recogniser], Parser[int]]:
    """The parser for a name from `format_of`. It hands the files inside to the `Recogniser`."""
    return importlib.import_module(f"kraft.formats.{name}").parse  # type: ignore[no-any-return]


def recognise(member: Member) -> Parser[int]:
    """Parse a file of any format or of none, or several end to end, and scan what is left."""
    position, trail = member.start, Trail()
    if member.depth > _MAX_DEPTH:
        return position
    while name := format_of(start := (yield from member.peek(position, SIGNATURE_BYTES))):
        end = yield from trail.follow(parser_for(name)(member.at(position), recognise))
        if end <= position:
            break
        position = end
    if len(start) < _SMALLEST_SCANNED or member.allowance.left(member.stop) <= 0:
        return position
    # A parser that gave up at once is not tried there again.
    rest = member.at(max(position + bool(name), trail.floor))
    return (yield from parser_for("scanner")(rest, recognise))
