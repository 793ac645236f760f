"""The header of a .npy file in a dozen bytes, where NumPy takes 128."""

import re

import numpy as np

from kraft.errors import CorruptError
from kraft.models.piece import Bytes
from kraft.support.wire import Fields, varints

_START = b"\x93NUMPY\x01\x00"
_LONGEST = len(_START) + 2 + 0xFFFF
_MAX_AXES = 64
_USUAL = re.compile(
    rb"\{'descr': (.+), 'fortran_order': (False|True), 'shape': \(([0-9, ]*)\), \} *\n", re.DOTALL
)


def encode(header: bytes) -> bytes | None:
    """The payload for a whole header, if it is laid out as NumPy does it."""
    found = _USUAL.fullmatch(header, len(_START) + 2)
    if not found:
        return None
    shape = [int(digits) for digits in re.findall(rb"[0-9]{1,18}", found[3])]
    payload = varints(2 * len(shape) + (found[2] == b"True"), *shape) + found[1]
    try:
        return payload if decode(memoryview(payload), len(header)).tobytes() == header else None
    except CorruptError:
        return None


def decode(payload: memoryview, size: int) -> Bytes:
    fields = Fields(payload)
    axes, fortran = divmod(fields.number("number of axes", 0, 2 * _MAX_AXES + 1), 2)
    shape = tuple(fields.number("length of an axis", 0, 1 << 63) for _ in range(axes))
    text = b"{'descr': %b, 'fortran_order': %r, 'shape': %r, }" % (
        bytes(fields.rest()),
        fortran == 1,
        shape,
    )
    length = size - len(_START) - 2
    if len(text) >= length or size > _LONGEST:
        raise CorruptError("an array's header does not fit its piece")
    header = _START + length.to_bytes(2, "little") + text.ljust(length - 1) + b"\n"
    return np.frombuffer(header, np.uint8)
