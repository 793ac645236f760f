"""Regions that a transform opens, so that they are coded by what they hold."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from kraft.formats.regions import Job, Member, Parser, Recogniser, Region
from kraft.models.piece import Bytes, Codec, Piece, scaled
from kraft.models.spans import size_of
from kraft.support.wire import varints
from kraft.transforms.transform import memory_for, most_joined, transform_of

JOINED_BYTES = 64 << 20
_BATCH_COPIES = 2
"""Each content, and all of them joined."""
_REACH = 64 << 20


@dataclass(frozen=True)
class Packed(Region):
    codec: Codec
    hint: Any
    """What the transform's `split` needs beside the bytes."""
    content_size: int
    member: Member
    """The file that it is, or is part of."""
    parse: Recogniser | None
    """Finds the regions of the content."""
    reports_progress: ClassVar[bool] = True

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        for codec in dict.fromkeys(each.codec for each in regions):
            batch, size, split = list[_Opened](), 0, transform_of(codec).split
            for region in (each for each in regions if each.codec == codec):
                if batch and size + region.content_size > JOINED_BYTES:
                    yield from _encode(batch, job)
                    batch, size = [], 0
                if opened := split(data[region.start : region.stop], region.hint, job.progress):
                    batch.append(_Opened(region, *opened))
                    size += len(opened[0])
            if batch:
                yield from _encode(batch, job)

    def memory(self) -> int:
        return memory_for(self.stop - self.start, self.content_size)

    def reach(self) -> int:
        return _REACH

    def likeness(self) -> tuple[object, ...]:
        return (self.codec,)


def batch_memory(regions: Sequence[Region]) -> int:
    """Small packed regions are opened together, so their contents are all held at once."""
    content = sum(each.content_size for each in regions if isinstance(each, Packed))
    return _BATCH_COPIES * min(content, JOINED_BYTES)


class _Opened(NamedTuple):
    region: Packed
    content: Bytes
    note: bytes


def _parse_contents(regions: list[Packed], sizes: list[int], packed: int) -> Parser[int]:
    edges = [0, *itertools.accumulate(sizes)]
    allowance = regions[0].member.allowance.inside(packed, edges[-1])
    for region, (start, end) in zip(regions, itertools.pairwise(edges), strict=True):
        if region.parse:
            name, depth = region.member.name, region.member.depth + 1
            yield from region.parse(Member(start, end, name, depth, allowance))
    return edges[-1]


def _encode(batch: Sequence[_Opened], job: Job) -> Iterator[Piece]:
    regions, contents = [each.region for each in batch], [each.content for each in batch]
    spans = [(each.start, each.stop) for each in regions]
    packed = size_of(spans)
    notes = b"".join(varints(len(each.content), len(each.note)) + each.note for each in batch)
    joined = np.concatenate([*contents, np.frombuffer(notes, np.uint8)])
    if len(joined) <= most_joined(packed):
        parser = _parse_contents(regions, list(map(len, contents)), packed)
        progress = scaled(job.progress, len(joined), packed)
        frame = job.nest(joined, parser, memory_for(packed, len(joined)), progress)
        yield Piece(regions[0].codec, spans, varints(len(joined) - len(notes), len(notes)) + frame)
