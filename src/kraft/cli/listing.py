"""`kraft -l`: what archives hold, and what they need, without decoding them."""

import json
from dataclasses import asdict, dataclass
from typing import IO

from kraft.cli.sources import seekable
from kraft.container.index import BlockMap
from kraft.container.transport import FileInput
from kraft.support.text import printable, size_text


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
