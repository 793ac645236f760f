"""The stored list of pieces, which together hold a run of bytes."""

from dataclasses import dataclass

import numpy as np

from kraft.container.records import Buffer
from kraft.container.resources import Resources
from kraft.errors import CorruptError
from kraft.formats import packed
from kraft.formats.packed import Unnest
from kraft.models.piece import Bytes, Codec, Piece, Progress
from kraft.models.spans import Span, scatter, size_of
from kraft.models.table import decode_piece, decoding_memory
from kraft.support.wire import Fields, varints

MAX_PIECES = 1 << 16
MAX_SPANS = 1 << 18
_MAX_CODEC = (1 << 32) - 1
_PACKED = Codec.DEFLATE, Codec.PNG


def pack_pieces(pieces: list[Piece]) -> list[Buffer]:
    """The stored parts of `pieces`, without their count."""
    if len(pieces) == 1:
        return [varints(pieces[0].codec), pieces[0].payload]
    parts: list[Buffer] = []
    for piece in pieces:
        numbers, previous = [piece.codec, len(piece.spans)], 0
        for start, stop in piece.spans:
            numbers += start - previous, stop - start
            previous = stop
        parts += varints(*numbers, len(piece.payload)), piece.payload
    return parts


def _repacker(codec: int) -> packed.Repack:
    if codec == Codec.PNG:
        from kraft.formats.png import repack
    else:
        from kraft.formats.deflated import repack
    return repack


@dataclass(frozen=True, slots=True)
class StoredPiece:
    codec: int
    spans: list[Span]
    payload: memoryview

    @property
    def size(self) -> int:
        return size_of(self.spans)

    def memory(self) -> int:
        if self.codec in _PACKED:
            return packed.decoding_memory(self.payload, self.size)
        return decoding_memory(self.codec, self.payload, self.size)

    def decode(
        self, progress: Progress, resources: Resources, unnest: Unnest, out: Bytes | None = None
    ) -> Bytes:
        codec, payload, size = self.codec, self.payload, self.size
        if codec in _PACKED:
            return packed.decode(payload, size, _repacker(codec), unnest, progress)
        base, model, threads = resources.base, resources.model, resources.threads
        return decode_piece(codec, payload, size, progress, base, model, threads, out)


class StoredPieces:
    """The `count` pieces in the rest of `fields`, checked to cover `size` bytes exactly once."""

    def __init__(self, fields: Fields, count: int, size: int) -> None:
        self.size = size
        self._spans_left = MAX_SPANS
        if count == 1 and size:
            codec = fields.number("model family", 0, _MAX_CODEC)
            self.pieces = [StoredPiece(codec, [(0, size)], fields.rest())]
        else:
            self.pieces = [self._read_piece(fields) for _ in range(count)]
        spans = sorted(span for piece in self.pieces for span in piece.spans)
        if [start for start, _ in spans] + [size] != [0] + [stop for _, stop in spans]:
            raise CorruptError("the pieces of a block do not cover it")
        if fields.remaining:
            raise CorruptError("spare bytes follow the pieces of a block")

    def _read_piece(self, fields: Fields) -> StoredPiece:
        codec = fields.number("model family", 0, _MAX_CODEC)
        spans, stop = [], 0
        for _ in range(fields.number("number of spans", 1, self._spans_left)):
            start = stop + fields.number("gap before a span", 0, self.size - stop)
            stop = start + fields.number("length of a span", 1, self.size - start)
            spans.append((start, stop))
        self._spans_left -= len(spans)
        payload = fields.sized("a payload")
        return StoredPiece(codec, spans, payload)

    def memory(self) -> int:
        """The most bytes that `decode` allocates."""
        return max((each.memory() for each in self.pieces), default=0) + self.size

    def decode(
        self, progress: Progress, resources: Resources, unnest: Unnest, out: Bytes | None = None
    ) -> Bytes:
        """The bytes, in `out` if it is given."""
        if len(self.pieces) == 1 and out is None:
            return self.pieces[0].decode(progress, resources, unnest)
        joined = np.empty(self.size, np.uint8) if out is None else out
        for piece in self.pieces:
            place = joined[slice(*piece.spans[0])] if len(piece.spans) == 1 else None
            decoded = piece.decode(progress, resources, unnest, place)
            if decoded is not place:
                scatter(joined, piece.spans, decoded)
        return joined
