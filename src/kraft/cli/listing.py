"""`kraft -l`: what archives hold, and what they need, without decoding them."""

import functools
import itertools
import json
import stat
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import IO, TYPE_CHECKING, Self

from kraft.cli.sources import seekable
from kraft.cli.targets import print_text
from kraft.container.index import BlockMap
from kraft.container.transport import FileInput
from kraft.support.text import printable, size_text

if TYPE_CHECKING:
    from kraft.formats.tar import TarMember

_LETTERS = {"file": "-", "symlink": "l", "fifo": "p"}
"""As in `tar -tv`. The other types go by their first letter."""
_LINES_AT_ONCE = 1 << 10


@dataclass(frozen=True)
class Listing:
    name: str
    frames: int
    blocks: int
    compressed_size: int
    original_size: int
    lossy: bool
    holds_model: bool
    needs_base: bool
    needs_model: str | None

    @property
    def numbers(self) -> tuple[int, int, int, int]:
        return self.frames, self.blocks, self.compressed_size, self.original_size

    @property
    def label(self) -> str:
        marks = {
            "lossy": self.lossy,
            "holds a model": self.holds_model,
            "needs a base": self.needs_base,
            f"needs the model {self.needs_model}": self.needs_model,
        }
        return self.name + "".join(f"  ({mark})" for mark, holds in marks.items() if holds)


def read_listing(file: IO[bytes], name: str) -> Listing:
    from kraft.container.needs import needs_of

    with seekable(file) as stored:
        source = FileInput(stored)
        blocks = BlockMap(source)
        if blocks.fault:
            raise blocks.fault
        needs = needs_of(source, blocks)
    numbers = blocks.frames, len(blocks.entries), blocks.stored_size, blocks.size
    models = " and ".join(sorted(needs.models)) or None
    return Listing(name, *numbers, needs.lossy, needs.holds_model, needs.base, models)


def ratio_text(compressed_size: int, original_size: int) -> str:
    return f"{compressed_size / original_size:.3f}" if original_size else "-"


def as_json(listings: list[Listing]) -> str:
    return json.dumps([asdict(each) for each in listings], indent=2) + "\n"


def as_table(listings: list[Listing]) -> str:
    rows: list[tuple[str, tuple[int, ...]]] = [(each.label, each.numbers) for each in listings]
    if len(rows) > 1:
        columns = zip(*(each.numbers for each in listings), strict=True)
        rows.append((f"({len(rows)} files)", tuple(map(sum, columns))))
    line = "{:>6} {:>7} {:>11} {:>11} {:>6}  {}\n".format
    table = line("Frames", "Blocks", "Compressed", "Original", "Ratio", "Name") if rows else ""
    for name, (frames, blocks, *sizes) in rows:
        table += line(frames, blocks, *map(size_text, sizes), ratio_text(*sizes), printable(name))
    return table


@functools.lru_cache(1 << 10)
def _mode_text(kind: str, mode: int) -> str:
    return _LETTERS.get(kind, kind[0]) + stat.filemode(mode)[1:]


@functools.lru_cache(1 << 16)
def _minute_text(minute: int) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(60 * minute))
    except (OverflowError, OSError, ValueError):
        return "????-??-?? ??:??"


def member_line(member: "TarMember") -> str:
    name, kind, size, mode, mtime, link, _ = member
    if link:
        name += f" -> {link}" if kind == "symlink" else f" link to {link}"
    return f"{_mode_text(kind, mode)} {size:12} {_minute_text(mtime // 60)}  {printable(name)}\n"


class MemberPrinter:
    """Prints members as they come, since an archive may hold millions. JSON is one list of all."""

    def __init__(self, as_json: bool) -> None:
        self._as_json, self._separator = as_json, "\n"

    def __enter__(self) -> Self:
        print_text("[" * self._as_json)
        return self

    def __exit__(self, *_: object) -> None:
        print_text("\n]\n" * self._as_json)

    def print(self, members: "Iterator[TarMember]", archive: str, heading: str | None) -> None:
        if self._as_json:
            lines = map(functools.partial(self._json_line, json.dumps(archive)), members)
        else:
            print_text(f"{printable(heading)}:\n" if heading else "")
            lines = map(member_line, members)
        ready: list[str] = []
        while True:
            try:
                ready += itertools.islice(lines, _LINES_AT_ONCE)
            finally:  # The members before a fault are still shown.
                print_text("".join(ready))
            if not ready:
                return
            ready.clear()

    def _json_line(self, archive: str, member: "TarMember") -> str:
        name, kind, size, mode, mtime, link, offset = member
        before, self._separator = self._separator, ",\n"
        return (
            f'{before}  {{"archive": {archive}, "name": {json.dumps(name)}, "type": "{kind}", '
            f'"size": {size}, "mode": {mode}, "mtime": {mtime}, '
            f'"link": {json.dumps(link)}, "offset": {offset}}}'
        )
