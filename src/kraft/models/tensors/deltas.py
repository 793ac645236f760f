"""A stretch of tensors given the same stretch of their base."""

from enum import IntEnum

import numpy as np

from kraft.errors import CorruptError
from kraft.jit import readonly
from kraft.models.piece import Bytes
from kraft.models.tensors import planes, scaled
from kraft.models.tensors.conversions import converted
from kraft.models.tensors.elements import Element
from kraft.models.tensors.lossless import EFFORTS, narrowest
from kraft.models.tensors.references import BaseTensors, Counterpart, Reference, can_stand_for
from kraft.support.wire import Fields, unzigzag, varints

_WIDEST_NUMBER = 8
_GLANCE = 64


class _Method(IntEnum):
    SAME = 0
    SCALED = 1
    DIFFERENCE = 2


def _expected(counterparts: list[Counterpart], element: Element) -> Bytes:
    parts = []
    for each in counterparts:
        parts.append(converted(each.data, each.reference.element, element))
        if missing := each.count * element.width - len(parts[-1]):
            parts.append(np.zeros(missing, np.uint8))
    return readonly(parts[0] if len(parts) == 1 else np.concatenate(parts))


def _difference(data: Bytes, base: Bytes, width: int) -> Bytes:
    """Signed differences, as 0, -1, 1, -2 and so on."""
    change = data.view(f"<i{width}") - base.view(f"<i{width}")
    return readonly((change << 1 ^ change >> 8 * width - 1).view(np.uint8))


def _add_base(data: Bytes, base: Bytes, width: int) -> None:
    change = data.view(f"<u{width}")
    change[:] = unzigzag(change) + base.view(f"<u{width}")


def encode(
    data: Bytes, element: Element, columns: int, counterparts: list[Counterpart], level: int
) -> bytes:
    """The payload for read-only `data`, which is sixteen elements or more, in whole rows."""
    base, width = _expected(counterparts, element), min(element.width, _WIDEST_NUMBER)
    head = element.pack() + b"".join(
        varints(each.count) + each.reference.pack() for each in counterparts
    )
    if data[:_GLANCE].data == base[:_GLANCE].data and np.array_equal(data, base):
        return head + varints(_Method.SAME)
    if element.mantissa:
        code = scaled.encode(data, narrowest(data, element), columns, base, EFFORTS[level].rounds)
        return b"".join([head, varints(_Method.SCALED), code])
    changes = planes.encode(_difference(data, base, width), Element(width))
    return b"".join([head, varints(_Method.DIFFERENCE), changes])


def _read_counterparts(
    fields: Fields, element: Element, count: int, base: BaseTensors
) -> list[Counterpart]:
    counterparts = []
    while count:
        own = fields.number("number of elements with one base", 1, count)
        reference = Reference.read(fields, own)
        source = reference.element
        if not can_stand_for(source, element) or reference.length % source.width:
            raise CorruptError("a tensor cannot have a base of this type")
        counterparts.append(Counterpart(own, reference, base.fetch(reference)))
        count -= own
    return counterparts


def decode(fields: Fields, data: Bytes, base: BaseTensors) -> None:
    """Fill `data` from a payload."""
    element = Element.read(fields)
    count = element.count_in(len(data))
    expected = _expected(_read_counterparts(fields, element, count, base), element)
    method = fields.choice("method of delta", range(len(_Method)))
    if method == _Method.SAME:
        data[:] = expected
    elif method == _Method.SCALED:
        scaled.decode(fields, data, expected)
    else:
        planes.decode(fields, data)
        _add_base(data, expected, min(element.width, _WIDEST_NUMBER))
