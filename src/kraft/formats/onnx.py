"""ONNX models: Protocol Buffers, with tensors among initialisers and nodes' attributes."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from kraft.formats.regions import LONGEST, Member, Parser, Recogniser
from kraft.formats.slabs import slabs
from kraft.formats.tensors import Tensor, is_shape
from kraft.models.tensors.elements import ELEMENTS

_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}
_GRAPH = 7
_INSIDE = {
    "model": {_GRAPH: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
}
"""For each type of message, the fields that lead to tensors."""
_DIMS, _DATA_TYPE, _NAME = 1, 2, 8
_DATA = 4, 9, 10
"""Lists of float32 and of float64, and raw bytes."""
_NAMES = """- F32 U8 I8 U16 I16 I32 I64 - BOOL F16 F64 U32 U64 C64 C128 BF16
    F8_E4M3 F8_E4M3FNUZ F8_E5M2 F8_E5M2FNUZ U4 I4 F4"""
_TYPES = dict(enumerate(_NAMES.split()))
_LONGEST_HEAD, _TENSOR_HEAD, _SMALLEST_ENTERED = 20, 1 << 12, 1 << 10
_MOST_FIELDS, _MOST_TENSOR_FIELDS, _DEEPEST = 1 << 20, 128, 32


class _Field(NamedTuple):
    number: int
    value: int
    """A varint's, or 0."""
    start: int
    """Of its bytes, if it is sized. Otherwise its end."""
    stop: int


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """Its value and its end. Raises `ValueError` if it has none."""
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, position + index + 1
    raise ValueError


def _fields(data: bytes, origin: int) -> Iterator[_Field]:
    """Those whose heads lie in `data`, up to the first that makes no sense."""
    position = 0
    with contextlib.suppress(ValueError, KeyError):
        while True:
            key, position = _varint(data, position)
            (number, kind), value, size = divmod(key, 8), 0, 0
            if kind == _VARINT:
                value, position = _varint(data, position)
            elif kind == _SIZED:
                size, position = _varint(data, position)
            else:
                position += _FIXED_BYTES[kind]
            if not number:
                return
            yield _Field(number, value, origin + position, origin + position + size)
            position += size


def _read_tensor(data: bytes, origin: int) -> Tensor | None:
    shape, dtype, name, values = list[int](), "-", b"", None
    for field in itertools.islice(_fields(data, origin), _MOST_TENSOR_FIELDS):
        body = data[field.start - origin : min(field.stop, field.start + _TENSOR_HEAD) - origin]
        if field.number == _DIMS:
            shape += _packed(body) if body else [field.value]
        elif field.number == _DATA_TYPE:
            dtype = _TYPES.get(field.value, "-")
        elif field.number == _NAME:
            name = body
        elif field.number in _DATA:
            values = field
    if not values or dtype == "-" or not is_shape(shape):
        return None
    size = values.stop - values.start
    if dtype in ELEMENTS and math.prod(shape) * ELEMENTS[dtype].width != size:
        return None
    return Tensor(name.decode(errors="replace"), dtype, tuple(shape), values.start, size)


def _packed(data: bytes) -> Iterator[int]:
    position = 0
    with contextlib.suppress(ValueError):
        while True:
            value, position = _varint(data, position)
            yield value


def _tensor(member: Member, start: int, stop: int) -> Parser[None]:
    tensor = _read_tensor((yield from member.peek(start, min(stop - start, _TENSOR_HEAD))), start)
    # A list of floats comes before its name.
    if tensor and not tensor.name and tensor.stop < stop <= start + LONGEST:
        tensor = _read_tensor((yield from member.peek(start, stop - start)), start)
    if tensor and tensor.stop <= stop:
        yield from slabs(tensor)


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    position, entered = member.start, [("model", member.stop)]
    for _ in range(_MOST_FIELDS):
        while position >= entered[-1][1] and len(entered) > 1:
            entered.pop()
        message, stop = entered[-1]
        field = next(_fields((yield from member.peek(position, _LONGEST_HEAD)), position), None)
        if not field or field.stop > stop or (message == "model" and field.number > _GRAPH):
            break
        inner, position = _INSIDE[message].get(field.number), field.stop
        if inner == "tensor":
            yield from _tensor(member, field.start, field.stop)
        elif inner and field.stop - field.start >= _SMALLEST_ENTERED and len(entered) < _DEEPEST:
            entered.append((inner, field.stop))
            position = field.start
    return position
