"""Decode the payloads of all tensor models."""

from kraft.errors import CorruptError
from kraft.models.piece import Bytes, Codec
from kraft.models.tensors import deltas, planes, quantised, scaled
from kraft.models.tensors.references import BaseTensors
from kraft.models.tensors.streams import TABLE_MEMORY
from kraft.support.wire import Fields

_DECODERS = {
    Codec.TENSOR_PLANES: planes.decode,
    Codec.TENSOR_SCALED: scaled.decode,
    Codec.TENSOR_QUANTISED: quantised.decode,
}


def decode_into(data: Bytes, codec: int, payload: memoryview, base: BaseTensors) -> None:
    read_into(data, codec, Fields(payload.toreadonly()), base)


def read_into(data: Bytes, codec: int, fields: Fields, base: BaseTensors) -> None:
    if codec == Codec.TENSOR_DELTA:
        deltas.decode(fields, data, base)
    else:
        _DECODERS[Codec(codec)](fields, data)
    if fields.remaining:
        raise CorruptError("spare bytes follow a tensor")


def decoding_memory(codec: int, size: int) -> int:
    """The planes, or else a word, a base, a scale, a token and a table's index for each element."""
    return (2 if codec == Codec.TENSOR_PLANES else 16) * size + TABLE_MEMORY
