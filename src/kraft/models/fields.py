"""Records of a fixed size, taken apart: the first field of them all, then the second, and so on.

Each field then has pieces of its own, as the scales and the nibbles of quantised weights do.
It also works in reverse, to weave the planes of an image into pixels.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.models.costs import Costs, counted
from kraft.models.piece import Bytes, Piece
from kraft.models.registry import MAX_PIECES
from kraft.models.spans import Span
from kraft.models.table import Context, Family, StoredPiece, StoredPieces, pack_pieces
from kraft.support.wire import Fields, varints

MAX_FIELDS = 64


def spans_of(size: int, widths: Sequence[int]) -> list[Span]:
    """Where each field lies once `size` bytes of records are apart."""
    count = size // sum(widths)
    return list(itertools.pairwise(count * edge for edge in [0, *itertools.accumulate(widths)]))


def _views(records: Bytes, apart: Bytes, widths: Sequence[int]) -> Iterator[list[NDArray[Any]]]:
    """Each field in both orders, as opaque values, which NumPy copies whole."""
    table, offset = records.reshape(-1, sum(widths)), 0
    for width, (start, stop) in zip(widths, spans_of(len(records), widths), strict=True):
        both = table[:, offset : offset + width], apart[start:stop].reshape(-1, width)
        yield [each.view(f"V{width}") for each in both]
        offset += width


def rearranged(
    data: Bytes, widths: Sequence[int], *, weave: bool, out: Bytes | None = None
) -> Bytes:
    """The fields of the records in `data` or, with `weave`, the records of its fields."""
    out = np.empty_like(data) if out is None else out
    for records, apart in _views(*((out, data) if weave else (data, out)), widths):
        np.copyto(*((records, apart) if weave else (apart, records)))
    return out


def pack(widths: Sequence[int], pieces: list[Piece], *, woven: bool = False) -> bytes:
    """The payload, given `pieces` that cover what `rearranged` gave."""
    return b"".join([varints(woven, len(widths), *widths, len(pieces)), *pack_pieces(pieces)])


def _read(piece: StoredPiece) -> tuple[bool, list[int], StoredPieces]:
    fields, size = Fields(piece.payload), piece.size
    woven = bool(fields.choice("order of fields", range(2)))
    count = fields.number("number of fields", 2, MAX_FIELDS)
    widths = [fields.number("width of a field", 1, size) for _ in range(count)]
    if size % sum(widths):
        raise CorruptError(f"a piece of {size} bytes does not hold whole records")
    pieces = fields.number("number of pieces", 1, MAX_PIECES)
    return woven, widths, piece.nested(fields, pieces, size)


def _decode(piece: StoredPiece, context: Context) -> Bytes:
    woven, widths, inner = _read(piece)
    data = inner.decode(context.nested(context.progress))
    return rearranged(data, widths, weave=not woven, out=context.out)


def _costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    """Under the name of the model that takes the most."""
    woven, widths, inner = _read(piece)
    costs = inner.costs(rearranged(data, widths, weave=woven), context.nested(context.progress))
    sizes = [len(each.payload) for each in inner.pieces]
    coded = sum(sizes) - sum(each.description for each in costs)
    largest = costs[sizes.index(max(sizes))]
    detail = f"{largest.detail}, in records of {counted(len(widths), 'field')}"
    return Costs(largest.model, detail.lstrip(", "), len(piece.payload) - coded)


FAMILY = Family(_decode, lambda piece: _read(piece)[2].memory() + piece.size, _costs)
