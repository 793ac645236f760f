"""The table of formats, and parsing a file by it. A parser is imported when it is needed.

A new format is a row here, and a module of that name with a `parse`.
"""

import dataclasses
import functools
import importlib
import re
from collections.abc import Callable

from kraft.formats.regions import Member, Parser, Recogniser

_MAX_DEPTH = 4
SIGNATURE_BYTES = 512
_TAR_CHECK, _TAR_RECORD = slice(148, 156), 512


def is_tar_header(record: bytes) -> bool:
    """By its checksum, since v7 headers and volume labels have no magic number."""
    digits = re.fullmatch(rb" *([0-7]+)[ \0]*", check := record[_TAR_CHECK])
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
}


def format_of(start: bytes) -> str | None:
    """The name of the format that a file with these first bytes seems to have."""
    return next((name for name, sniff in FORMATS.items() if sniff(start)), None)


@functools.cache
def parser_for(name: str) -> Callable[[Member, Recogniser], Parser[int]]:
    """The parser for a name from `format_of`. It hands the files inside to the `Recogniser`."""
    return importlib.import_module(f"kraft.formats.{name}").parse  # type: ignore[no-any-return]


def recognise(member: Member) -> Parser[int]:
    """Parse a file of any format or of none, or several such files end to end."""
    position = member.start
    while member.depth <= _MAX_DEPTH:
        if not (name := format_of((yield from member.peek(position, SIGNATURE_BYTES)))):
            break
        end = yield from parser_for(name)(dataclasses.replace(member, start=position), recognise)
        if end <= position:
            break
        position = end
    return position
