"""The array families as the container and `kraft.explain` see them."""

import numpy as np

from kraft.models.arrays import codec, header
from kraft.models.arrays.adaptive import Adaptive
from kraft.models.arrays.bits import signed_number
from kraft.models.arrays.decoding import NodeReader
from kraft.models.arrays.mappings import READERS, Node
from kraft.models.arrays.prediction import Predictor
from kraft.models.costs import Costs, Tally, counted
from kraft.models.piece import Bytes
from kraft.models.table import Context, Family, StoredPiece
from kraft.support.wire import Fields

_MAPS = {
    Node.MISSING: "a filler value set aside",
    Node.QUOTIENTS: "a common step",
    Node.FLOATS: "floats as integers",
    Node.MULTIPLES: "floats as multiples of a step",
    Node.RANKS: "a list of the values that occur",
}


def _detail(fields: Fields) -> str:
    """The predictor of the first column, and the mappings on the way down to it."""
    count, columns = codec.read_slab_head(fields)
    missing, words = np.zeros(count * columns[0].repeats, np.bool_), []
    while (node := Node(fields.choice("array node", range(len(Node))))) in _MAPS:
        words.append(_MAPS[node])
        if node == Node.MISSING:
            signed_number(fields, "fill value")
            missing = missing | (NodeReader(fields, missing).apart(len(missing)) != 0)
        else:
            READERS[node](NodeReader(fields, missing))
    stages = Predictor.read(fields, len(missing)).stages if node == Node.PREDICTED else ()
    predictor = "the last value" if stages else "a constant"
    if taps := max((len(each.taps) for each in stages), default=0):
        predictor += f" and {counted(taps, 'weighted neighbour')}"
    if node == Node.ADAPTIVE:
        predictor = f"{Adaptive.read(fields, missing).taps} neighbours with adaptive weights"
    return ", ".join([predictor, *words])


def _decode(piece: StoredPiece, context: Context) -> Bytes:
    data = np.empty(piece.size, np.uint8) if context.out is None else context.out
    return codec.read(Fields(piece.payload), data, context.progress)


def _costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    codec.read(tally := Tally(piece.payload.toreadonly()), np.empty_like(data), context.progress)
    detail = _detail(Fields(piece.payload.toreadonly()))
    return Costs("array, by linear prediction", detail, len(piece.payload) - tally.coded)


def _decode_header(piece: StoredPiece, context: Context) -> Bytes:
    context.progress(piece.size)
    return header.decode(piece.payload, piece.size)


def _header_costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    context.progress(piece.size)
    return Costs("array header", "type and shape", 0)


FAMILY = Family(_decode, lambda piece: codec.decoding_memory(piece.size), _costs)
HEADER = Family(_decode_header, lambda _: 0, _header_costs)
