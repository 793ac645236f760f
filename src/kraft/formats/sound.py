"""Regions of PCM sound, for WAV and AIFF."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kraft.formats.numbers import Numbers
from kraft.formats.regions import Job, Member, Parser
from kraft.models.arrays.shapes import Shape
from kraft.models.piece import Bytes, Codec, Piece, Progress, silenced

_ORDINARY_LEVEL = 3
_PART = 2 << 20
_MOST_CHANNELS = 256
_WIDTHS = {"i": (1, 2, 3, 4), "u": (1,), "f": (4, 8)}


@dataclass(frozen=True)
class Frame:
    """One sample of each channel. `order` and `kind` are NumPy's letters."""

    channels: int
    order: str
    kind: str
    width: int


@dataclass(frozen=True)
class Sound(Numbers):
    frame: Frame

    @property
    def dtype(self) -> "np.dtype[Any]":
        return np.dtype((np.void, self.frame.width))

    @property
    def axes(self) -> Shape:
        return 0, self.frame.channels

    @property
    def unit(self) -> int:
        return self.frame.width * self.frame.channels

    def as_array(self, values: Bytes, level: int, progress: Progress) -> bytes:
        from kraft.models.arrays.codec import encode_records
        from kraft.models.arrays.layout import Column

        frame, shape = self.frame, (len(values) // self.unit, self.frame.channels)
        column = Column.of(frame.order, frame.kind, frame.width)
        return encode_records(values, shape, [column], level, silenced(progress))

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        """The ordinary array model takes little time, and wins on synthetic or companded sound."""
        from kraft.models.arrays import sound
        from kraft.models.arrays.layout import Column

        for each in cls.worth_arrays(regions, job.level):
            values, frame = data[each.start : each.stop], each.frame
            if job.level in sound.PREDICTORS and frame.kind != "f":
                column = Column.of(frame.order, frame.kind, frame.width, frame.channels)
                adaptive = sound.encode(values, column, job.level, job.progress)
                ordinary = each.as_array(values, _ORDINARY_LEVEL, job.progress)
                payload = min(adaptive, ordinary, key=len)
            else:
                payload = each.as_array(values, job.level, job.progress)
            yield Piece(Codec.ARRAY, [(each.start, each.stop)], payload)

    def memory(self) -> int:
        return 48 * (self.stop - self.start) // self.frame.width


def frames(member: Member, start: int, size: int, frame: Frame) -> Parser[int]:
    """The regions of up to `size` bytes of sound, and their end.

    Each part is looked at first, since a file that was written to a pipe overstates its size.
    """
    if frame.width not in _WIDTHS[frame.kind] or not 0 < frame.channels <= _MOST_CHANNELS:
        return start
    unit, stop = frame.width * frame.channels, start + size
    while True:
        there = len((yield from member.peek(start, min(stop - start, _PART)))) // unit * unit
        if not there:
            return start
        yield Sound(start, start + there, frame)
        start += there
