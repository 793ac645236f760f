"""Parse a file by its format. A parser is imported when it is needed."""

import dataclasses
import functools
import importlib
from collections.abc import Callable

from kraft.formats.regions import Member, Parser, Recogniser
from kraft.formats.signatures import SIGNATURE_BYTES, format_of

_MAX_DEPTH = 4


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
