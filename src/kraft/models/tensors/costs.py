"""How a tensor's payload divides into tables and codes, as its decoder reads it."""

import numpy as np

from kraft.models.costs import Costs, Ledger
from kraft.models.piece import Codec
from kraft.models.tensors import deltas, planes, scaled
from kraft.models.tensors.elements import ELEMENTS, Element
from kraft.models.tensors.references import BaseTensors
from kraft.models.tensors.streams import CODE
from kraft.support.wire import Fields

_MODELS = {
    Codec.TENSOR_PLANES: "tensor, a table for each byte plane",
    Codec.TENSOR_SCALED: "tensor, by row and column scales",
    Codec.TENSOR_DELTA: "tensor, given its base",
}


def _type_of(element: Element) -> str:
    if element.packing:
        return "32-bit floats that hold 16 bits"
    if not element.mantissa:
        return f"{8 * element.width}-bit words"
    return next(name for name, each in ELEMENTS.items() if each == element)


def measure(codec: Codec, payload: memoryview, size: int, base: BaseTensors) -> Costs:
    """For the lossless models."""
    ledger, data = Ledger(payload), np.empty(size, np.uint8)
    if codec == Codec.TENSOR_DELTA:
        deltas.decode(ledger, data, base)
    else:
        (planes if codec == Codec.TENSOR_PLANES else scaled).decode(ledger, data)
    element = Element.read(Fields(payload))
    stored = ledger.numbers[planes.KIND_FIELD].count(planes.Kind.STORED) * size // element.width
    coded = sum(ledger.numbers[f"length of {CODE}"])
    return Costs(_MODELS[codec], _type_of(element), len(payload) - stored - coded)
