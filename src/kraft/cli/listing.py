"""`kraft -l`: what archives hold, from their heads and indexes alone."""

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


def read_listing(file: IO[bytes], name: str) -> Listing:
    with seekable(file) as stored:
        blocks = BlockMap(FileInput(stored))
        marks = blocks.is_lossy(), blocks.holds_model()
    if blocks.fault:
        raise blocks.fault
    sizes = blocks.stored_size, blocks.size
    return Listing(name, blocks.frames, len(blocks.entries), *sizes, *marks)


def ratio_text(compressed_size: int, original_size: int) -> str:
    return f"{compressed_size / original_size:.3f}" if original_size else "-"


def as_json(listings: list[Listing]) -> str:
    return json.dumps([asdict(each) for each in listings], indent=2) + "\n"


def as_table(listings: list[Listing]) -> str:
    rows = [list(asdict(each).values())[:-2] for each in listings]
    for row, each in zip(rows, listings, strict=True):
        row[0] += "  (lossy)" * each.lossy + "  (holds a model)" * each.holds_model
    if len(rows) > 1:
        rows.append([f"({len(rows)} files)", *map(sum, list(zip(*rows, strict=True))[1:])])
    line = "{:>6} {:>7} {:>11} {:>11} {:>6}  {}\n".format
    table = line("Frames", "Blocks", "Compressed", "Original", "Ratio", "Name") if rows else ""
    for name, frames, blocks, *sizes in rows:
        table += line(frames, blocks, *map(size_text, sizes), ratio_text(*sizes), printable(name))
    return table
