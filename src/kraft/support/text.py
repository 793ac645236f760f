"""Text for people: names that come from users and their files, and sizes."""

import contextlib
import os
from collections.abc import Iterator

from kraft.errors import KraftError


def printable(text: str) -> str:
    """`text` with whatever a terminal would act on written as an escape."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def size_text(size: float) -> str:
    """A number of bytes as people read it."""
    if size < 1024:
        return f"{size:.0f} B"
    power = min((int(size).bit_length() - 1) // 10, 6)
    return f"{size / 1024**power:.1f} {' KMGTPE'[power]}iB"


def quoted(file: object) -> str | None:
    """A path as an error names it, or None for anything else, such as an open file."""
    return repr(os.fsdecode(file)) if isinstance(file, str | bytes | os.PathLike) else None


@contextlib.contextmanager
def naming(subject: str | None) -> Iterator[None]:
    """Put what an error is about, such as a file, in front of its message."""
    try:
        yield
    except KraftError as error:
        if subject is None:
            raise
        raise type(error)(f"{subject}: {error}") from None
