"""An explanation, and how one is made: compress for real, then walk the archive."""

import dataclasses
import tempfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from kraft.container.frames import read_records
from kraft.container.resources import Resources
from kraft.encoder.writer import FrameWriter
from kraft.explanation import page, tables
from kraft.explanation.baselines import baselines
from kraft.explanation.findings import Findings, Picture, Piece, View
from kraft.explanation.members import find_members
from kraft.explanation.profiles import Profile
from kraft.explanation.walk import Walker
from kraft.models.piece import Progress, no_progress

_ARCHIVE_IN_MEMORY = 64 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Findings):
    """Where the bytes of an archive go. It prints as tables.

    Attributes:
        name, level, original_size, compressed_size: of the input and its archive.
        overhead: the container's own bytes. With each piece's `cost`, they are `compressed_size`.
        pieces: the bytes that each model coded, and what they cost.
        members: the files of a tar or a zip, or the tensors of a checkpoint.
        baselines: what textbook codes make of the same bytes.
        bits: what each `cell` bytes of the input cost. They add up to the pieces' `data`.
        cell: 1, unless the input is over 16 MiB.
    """

    _views: list[View]
    _pictures: list[Picture]

    def __repr__(self) -> str:
        return tables.as_text(self, self._main_views())

    def _main_views(self) -> list[View]:
        """The input's, and those of the three largest unpacked pieces."""
        return [self._views[0], *sorted(self._views[1:], key=lambda each: -each.size)[:3]]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `--json` prints them."""

        def piece(each: Piece) -> dict[str, Any]:
            return vars(each) | {
                "cost": each.cost,
                "members": list(each.members),
                "pieces": list(map(piece, each.pieces)),
                "parts": [vars(x) | {"bits_per_row": x.bits / max(x.rows, 1)} for x in each.parts],
            }

        def view(each: View) -> dict[str, Any]:
            members = [dataclasses.asdict(member) for member in each.members]
            return {"members": members, "profile": [part._asdict() for part in each.profile]}

        names = "name", "level", "original_size", "compressed_size", "overhead"
        return {name: getattr(self, name) for name in names} | {
            "pieces": list(map(piece, self.pieces)),
            "baselines": [vars(x) | {"bits_per_byte": x.bits_per_byte} for x in self.baselines],
            **view(self._views[0]),
            "unpacked": [{"name": x.name, "size": x.size, **view(x)} for x in self._views[1:]],
        }

    def to_html(self) -> str:
        """One page that needs no other file. It shows parts of the data."""
        return page.render(self, self._main_views(), self._pictures)


def explain_buffer(
    view: memoryview, name: str, level: int, resources: Resources, progress: Progress = no_progress
) -> Explanation:
    """`progress` counts each byte twice: as it is compressed, and as it is measured."""
    data, walker = np.frombuffer(view, np.uint8), Walker(level, resources)
    with tempfile.SpooledTemporaryFile(_ARCHIVE_IN_MEMORY) as archive:
        FrameWriter(archive.write, level, resources, progress).finish(view)
        compressed_size = archive.tell()
        archive.seek(0)
        stream = Profile(name, data, find_members(data), len(data))
        pieces, overhead = walker.walk(read_records(archive.read), stream, progress)
    whole = stream.view()
    return Explanation(
        name,
        level,
        len(data),
        compressed_size,
        overhead,
        pieces,
        whole.members,
        baselines(data, resources.memory_limit),
        stream.costs,
        stream.cell,
        [whole, *walker.views],
        walker.gallery.pictures,
    )
