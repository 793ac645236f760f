"""The families of trained models. A payload is part of the model's id, then a code."""

import numpy as np

from kraft.errors import CorruptError, ModelMismatchError
from kraft.models.costs import Costs
from kraft.models.piece import Bytes, Codec
from kraft.models.primed.file import ID_BYTES
from kraft.models.table import Context, Family, StoredPiece
from kraft.support.wire import Fields

NAME_BYTES = {Codec.PRIMED: ID_BYTES, Codec.BYTE_TRANSFORMER: 4}
"""How much of the id starts a piece. In one small image, each byte counts."""


def model_needed(codec: int, fields: Fields) -> str:
    return fields.take(NAME_BYTES[Codec(codec)]).hex()


def _decode(piece: StoredPiece, context: Context) -> Bytes:
    from kraft.models.primed import line_ends
    from kraft.models.primed.primed import MAX_DATA

    fields, model, size = Fields(piece.payload), context.model, piece.size
    needed, primed = model_needed(piece.codec, fields), getattr(model, "primed", None)
    if not (model and primed and primed.codec == piece.codec and model.id.startswith(needed)):
        given = f", not {model.id}" if model else ""
        raise ModelMismatchError(
            f"it needs the trained model {needed}{given}; pass that one with --model or model="
        )
    if size > MAX_DATA:
        raise CorruptError(f"a piece declares {size} bytes, more than its model can hold")
    data = line_ends.decode(primed, fields.rest(), size, context.progress, context.threads)
    return np.frombuffer(data, np.uint8)


def _costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    costs: Costs = context.model.measure(piece.payload, data, context.progress)  # type: ignore[union-attr]
    return costs


FAMILY = Family(_decode, lambda _: 0, _costs)
