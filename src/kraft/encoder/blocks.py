"""Encode the body of a block: its matches, then its literals as pieces."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from kraft.container.attributes import Attribute, pack_attributes
from kraft.container.matches import MAX_MATCHES, pack_table
from kraft.container.records import Buffer, checksum
from kraft.encoder.levels import Level
from kraft.encoder.regions import encode_regions, left_by
from kraft.formats.bases import Base
from kraft.formats.regions import Job, Region
from kraft.models.lz77 import Matches, take_literals
from kraft.models.piece import Bytes, EncodePieces, Piece, Progress, silenced
from kraft.models.registry import needs_base
from kraft.models.spans import stored
from kraft.models.table import pack_pieces, packed_size
from kraft.support.wire import varints

# A shorter table of matches is stored as it is, which also spares the reader a model.
_SMALLEST_MODELLED_TABLE = 256


def _stored(data: Bytes) -> list[Piece]:
    return [stored(data, [(0, len(data))])] if len(data) else []


def _encode(data: Bytes, encode: EncodePieces, progress: Progress) -> list[Piece]:
    """The pieces that `encode` gives, unless storing `data` is as short."""
    data = data.view()
    data.flags.writeable = False
    pieces = encode(data, progress) if len(data) else []
    return min(_stored(data), pieces, key=packed_size)


def _pack_matches(
    matches: Matches, literals: Bytes, encode: EncodePieces, progress: Progress
) -> bytes:
    table = pack_table(matches)
    modelled = len(table) >= _SMALLEST_MODELLED_TABLE
    pieces = _encode(table, encode, silenced(progress)) if modelled else _stored(table)
    numbers = varints(len(literals), len(matches), len(table), len(pieces))
    return b"".join([checksum(literals.data), numbers, *pack_pieces(pieces)])


@dataclass(frozen=True)
class EncodedBlock:
    size: int
    content_check: bytes
    attributes: dict[Attribute, bytes]
    pieces: list[Piece]

    @functools.cached_property
    def body(self) -> list[Buffer]:
        start = self.content_check + varints(2 * len(self.pieces) + bool(self.attributes))
        if self.attributes:
            start += pack_attributes(self.attributes)
        return [start, *pack_pieces(self.pieces)]

    @functools.cached_property
    def body_length(self) -> int:
        return sum(map(len, self.body))

    @property
    def uses_base(self) -> bool:
        return Attribute.BASE in self.attributes or any(needs_base(x.codec) for x in self.pieces)


class Forms(NamedTuple):
    """A block without an embedded model and with it. Where there is none, they are the same."""

    usual: EncodedBlock
    modelled: EncodedBlock


@dataclass(frozen=True)
class Block:
    """A block at `position` of its frame, which readers must hold for `keep` more bytes."""

    data: Bytes
    position: int
    keep: int
    regions: list[Region]
    lossy: bool


def encode_block(
    block: Block, matches: Matches, encode: EncodePieces, job: Job, level: Level, base: Base
) -> EncodedBlock:
    data, position = block.data, block.position
    attributes = {Attribute.KEEP: varints(block.keep)} if block.keep else {}
    if block.lossy:
        attributes[Attribute.LOSSY] = b""
    literals, progress, matches = data, job.progress, matches[:MAX_MATCHES]
    regions = left_by(matches, block.regions)
    if len(matches):
        if (matches[:, 2] - matches[:, 0]).max() > position:
            attributes[Attribute.BASE] = varints(base.identity.size) + base.identity.digest
        literals = take_literals(data, matches)
        attributes[Attribute.MATCHES] = _pack_matches(matches, literals, encode, progress)
        progress(len(data) - len(literals))

    def encode_typed(literals: Bytes, _: Progress) -> list[Piece]:
        return encode_regions(literals, regions, job, level, encode)

    pieces = _encode(literals, encode_typed if regions else encode, progress)
    return EncodedBlock(len(data), checksum(data.data, seed=position), attributes, pieces)
