"""The tensor families as the container and `kraft.explain` see them."""

import numpy as np

from kraft.errors import CorruptError
from kraft.models.costs import Costs, Tally
from kraft.models.piece import Bytes, Codec
from kraft.models.table import Context, Family, StoredPiece
from kraft.models.tensors import deltas, planes, quantised, scaled
from kraft.models.tensors.elements import ELEMENTS, Element
from kraft.models.tensors.references import BaseTensors
from kraft.models.tensors.symbols import TABLE_MEMORY
from kraft.support.wire import Fields

_DECODERS = {
    Codec.TENSOR_PLANES: planes.decode,
    Codec.TENSOR_SCALED: scaled.decode,
    Codec.TENSOR_QUANTISED: quantised.decode,
}
_MODELS = {
    Codec.TENSOR_PLANES: "tensor, a table for each byte plane",
    Codec.TENSOR_SCALED: "tensor, by row and column scales",
    Codec.TENSOR_DELTA: "tensor, given its base",
}


def decode_into(data: Bytes, codec: int, fields: Fields, base: BaseTensors) -> None:
    if codec == Codec.TENSOR_DELTA:
        deltas.decode(fields, data, base)
    else:
        _DECODERS[Codec(codec)](fields, data)
    if fields.remaining:
        raise CorruptError("spare bytes follow a tensor")


def _memory(piece: StoredPiece) -> int:
    """The planes, or else a word, a base, a scale, a token and a table's index for each element."""
    return (2 if piece.codec == Codec.TENSOR_PLANES else 16) * piece.size + TABLE_MEMORY


def _type_of(element: Element) -> str:
    if element.packing:
        return "32-bit floats that hold 16 bits"
    if not element.mantissa:
        return f"{8 * element.width}-bit words"
    return next(name for name, each in ELEMENTS.items() if each == element)


def _decode(piece: StoredPiece, context: Context) -> Bytes:
    out = np.empty(piece.size, np.uint8) if context.out is None else context.out
    decode_into(out, piece.codec, Fields(piece.payload.toreadonly()), context.base)
    context.progress(len(out))
    return out


class _PlaneTally(Tally):
    """Also counts the planes that are stored, which have a byte for each of `count` elements."""

    def __init__(self, payload: memoryview, count: int) -> None:
        super().__init__(payload.toreadonly())
        self._count = count

    def take(self, count: int) -> memoryview:
        self.coded += count * (count == self._count)
        return super().take(count)


def _costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    """`explain` never writes a lossy tensor."""
    element = Element.read(Fields(piece.payload))
    tally = _PlaneTally(piece.payload, piece.size // element.width)
    decode_into(np.empty(piece.size, np.uint8), piece.codec, tally, context.base)
    context.progress(piece.size)
    return Costs(_MODELS[Codec(piece.codec)], _type_of(element), len(piece.payload) - tally.coded)


FAMILY = Family(_decode, _memory, _costs)
