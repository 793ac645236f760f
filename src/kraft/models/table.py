"""What a model family provides, and the stored list of pieces that the families decode."""

import dataclasses
import functools
import pkgutil
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from kraft.errors import CorruptError, NewerFormatError
from kraft.models.costs import Costs
from kraft.models.piece import Bytes, OutsideModel, Piece, Progress
from kraft.models.registry import FAMILIES, MAX_SPANS, TRANSFORMS
from kraft.models.spans import Span, joined, scatter, size_of
from kraft.support.wire import Fields, varints
from kraft.support.workers import NESTED_MEMORY, spread

_MAX_CODEC = (1 << 32) - 1
_MAX_DEPTH = 2


Unnest = Callable[[memoryview, int, int, Progress], Bytes]
"""From a frame, the size of its content and the memory in use beside it, to that content."""


def too_deep(*_: object) -> NoReturn:
    """The `Unnest` for a piece that may hold no frame."""
    raise CorruptError("frames nest too deep")


@dataclass(frozen=True)
class Context:
    """What a family may use beside its piece."""

    progress: Progress
    base: Any
    """The `BaseTensors` of the tensor families."""
    model: OutsideModel | None
    threads: int
    unnest: Unnest = too_deep
    out: Bytes | None = None
    """Where the bytes are wanted. A family that can decode in place fills and returns it."""
    level: int = 0
    """For costs only: the effort of the encoder, and its names for its recipes."""
    names: Mapping[Hashable, str] = dataclasses.field(default_factory=dict)

    def nested(self, progress: Progress) -> Self:
        """For the pieces inside a piece, which may hold no frame."""
        return dataclasses.replace(self, progress=progress, unnest=too_deep, out=None)


@dataclass(frozen=True, slots=True)
class StoredPiece:
    codec: int
    spans: list[Span]
    payload: memoryview
    depth: int = 0
    """How many pieces lie around it."""

    @property
    def size(self) -> int:
        return size_of(self.spans)

    def decode(self, context: Context) -> Bytes:
        """Its `size` bytes. The caller checks them against a checksum."""
        return family_of(self.codec).decode(self, context)

    def memory(self) -> int:
        """An unknown family takes none, so that it is refused only when it is decoded."""
        known = self.codec in FAMILIES or self.codec in TRANSFORMS
        return family_of(self.codec).memory(self) if known else 0

    def costs(self, data: Bytes, context: Context) -> Costs:
        return family_of(self.codec).costs(self, data, context)

    def nested(self, fields: Fields, count: int, size: int) -> "StoredPieces":
        """The list that `pack_pieces` stored in the rest of `fields`, inside this payload."""
        if self.depth >= _MAX_DEPTH:
            raise CorruptError("pieces nest too deep")
        return StoredPieces(fields, count, size, self.depth + 1)


@dataclass(frozen=True)
class Family:
    """`decode` and `costs` report progress through the size of the piece."""

    decode: Callable[[StoredPiece, Context], Bytes]
    memory: Callable[[StoredPiece], int]
    """The bytes that `decode` allocates, read from the payload's header alone."""
    costs: Callable[[StoredPiece, Bytes, Context], Costs]
    """Where the payload's bytes went, given the data that it holds."""


@functools.cache
def family_of(codec: int) -> Family:
    """A transform has the three functions of a family too."""
    if row := FAMILIES.get(codec):
        family: Family = pkgutil.resolve_name(f"kraft.models.{row.family}")
    elif codec in TRANSFORMS:
        family = pkgutil.resolve_name(f"kraft.transforms.{TRANSFORMS[codec]}")
    else:
        raise NewerFormatError(f"it uses model family {codec}")
    return family


def _decode_stored(piece: StoredPiece, context: Context) -> Bytes:
    if (length := len(piece.payload)) != piece.size:
        raise CorruptError(f"a stored piece has {length} bytes in place of {piece.size}")
    context.progress(length)
    return np.frombuffer(piece.payload, np.uint8)


def _stored_costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    context.progress(piece.size)
    return Costs("stored", "", 0)


STORED = Family(_decode_stored, lambda _: 0, _stored_costs)


def pack_pieces(pieces: list[Piece]) -> list[bytes | memoryview]:
    """The stored parts of `pieces`, without their count."""
    if len(pieces) == 1:
        return [varints(pieces[0].codec), pieces[0].payload]
    parts: list[bytes | memoryview] = []
    for piece in pieces:
        numbers, previous = [piece.codec, len(piece.spans)], 0
        for start, stop in piece.spans:
            numbers += start - previous, stop - start
            previous = stop
        parts += varints(*numbers, len(piece.payload)), piece.payload
    return parts


def packed_size(pieces: list[Piece]) -> int:
    return sum(map(len, pack_pieces(pieces)))


class StoredPieces:
    """The `count` pieces in the rest of `fields`, checked to cover `size` bytes exactly once."""

    def __init__(self, fields: Fields, count: int, size: int, depth: int = 0) -> None:
        self.size, self._depth = size, depth
        self._spans_left = MAX_SPANS
        if count == 1 and size:
            codec = fields.number("model family", 0, _MAX_CODEC)
            self.pieces = [StoredPiece(codec, [(0, size)], fields.rest(), depth)]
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
        return StoredPiece(codec, spans, fields.sized("a payload"), self._depth)

    @functools.cached_property
    def _most_memory(self) -> int:
        return max((each.memory() for each in self.pieces), default=0)

    def memory(self) -> int:
        """The most bytes that `decode` allocates on one thread."""
        return self._most_memory + self.size

    def decode(self, context: Context) -> Bytes:
        """The bytes, in `context.out` if there is one."""
        if len(self.pieces) == 1 and context.out is None:
            return self.pieces[0].decode(context)
        whole = np.empty(self.size, np.uint8) if context.out is None else context.out

        def fill(piece: StoredPiece) -> None:
            place = whole[slice(*piece.spans[0])] if len(piece.spans) == 1 else None
            decoded = piece.decode(dataclasses.replace(context, out=place))
            if decoded is not place:
                scatter(whole, piece.spans, decoded)

        if context.model:  # It runs all threads itself.
            for piece in self.pieces:
                fill(piece)
        else:
            nested = NESTED_MEMORY * any(each.codec in TRANSFORMS for each in self.pieces)
            spread(fill, self.pieces, self._most_memory + nested, lambda each: len(each.payload))
        return whole

    def costs(self, data: Bytes, context: Context) -> list[Costs]:
        """Those of each piece, given the `data` that they hold together."""
        return [each.costs(joined(data, each.spans), context) for each in self.pieces]
