"""NumPy's .npy: a header that is a Python literal, and then the elements."""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kraft.formats.numbers import LARGEST_PART
from kraft.formats.regions import Job, Member, Parser, Recogniser, Region
from kraft.formats.slabs import Slab
from kraft.formats.tensors import TIE_WINDOW, Tensor, is_shape
from kraft.models.arrays import header as short_header
from kraft.models.arrays.shapes import cut_evenly
from kraft.models.piece import Bytes, Codec, Piece
from kraft.models.spans import coded_size

_MAGIC, _VERSION = b"\x93NUMPY", 6
LONGEST_HEADER = 1 << 18  # thousands of fields; a longer literal could exhaust the parser
_NAMES = {"f": "F", "i": "I", "u": "U", "c": "C"}
_TEXT = "SU"


@dataclass(frozen=True)
class Header(Region):
    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        for each in regions:
            if payload := short_header.encode(data[each.start : each.stop].tobytes()):
                yield Piece(Codec.ARRAY_HEADER, [(each.start, each.stop)], payload)


@dataclass(frozen=True)
class _Part(Slab):
    """Unlike weights, arrays often are smooth or decimal, which the model for arrays finds."""

    shape: tuple[int, ...]
    may_hold_images = True

    @property
    def axes(self) -> tuple[int, ...]:
        return self.shape

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        for part in cls.worth_arrays(regions, job.level):
            if part.dtype.kind not in _TEXT:
                payload = part.as_array(data[part.start : part.stop], job.level, job.progress)
                as_array = [Piece(Codec.ARRAY, [(part.start, part.stop)], payload)]
                as_weights = list(super().encode_all([part], data, job)) if job.counterpart else []
                shorter = 0 < coded_size(as_weights) < len(payload)
                yield from as_weights if shorter else as_array

    def memory(self) -> int:
        return 16 * (self.stop - self.start)


def _tensor(text: str, name: str, start: int) -> Tensor | None:
    try:
        header = ast.literal_eval(text.strip())
        dtype, shape = np.lib.format.descr_to_dtype(header["descr"]), tuple(header["shape"])
        axes = tuple(reversed(range(len(shape)))) if header["fortran_order"] else ()
    except (ValueError, SyntaxError, TypeError, LookupError, RecursionError, MemoryError, Warning):
        return None
    if dtype.hasobject or dtype.shape or not is_shape(shape, dtype.itemsize):
        return None
    known = dtype.kind in _NAMES and not dtype.str.startswith(">")
    kind = f"{_NAMES[dtype.kind]}{8 * dtype.itemsize}" if known else dtype.str
    size = math.prod(shape) * dtype.itemsize
    return Tensor(name, "BOOL" if dtype.kind == "b" else kind, shape, start, size, axes, dtype)


def _header_bounds(start: bytes) -> tuple[int, int]:
    """Where the literal begins and ends, from a file's first 12 bytes."""
    fixed = 10 if start[_VERSION : _VERSION + 1] == b"\1" else 12
    return fixed, fixed + int.from_bytes(start[8:fixed], "little")


def read_header(start: bytes, name: str = "", position: int = 0) -> Tensor | None:
    """The array in the file at `position`, from its first bytes, if it has plain values."""
    first, stop = _header_bounds(start)
    if not start.startswith(_MAGIC) or stop > min(len(start), LONGEST_HEADER):
        return None
    try:
        text = start[first:stop].decode("utf-8" if start[_VERSION] > 2 else "latin-1")
    except UnicodeDecodeError:
        return None
    return _tensor(text, name, position + stop)


def write_header(dtype: "np.dtype[Any]", shape: tuple[int, ...], fortran: bool) -> bytes:
    """What `numpy.save` writes before the elements, with its room for the outer axis to grow."""
    descr = dtype.str if dtype.names is None else np.lib.format.dtype_to_descr(dtype)
    text = f"{{'descr': {descr!r}, 'fortran_order': {fortran}, 'shape': {shape}, }}"
    text += " " * (21 - len(str(shape[-1 if fortran else 0])) if shape else 0)
    version, size = (1, 2) if text.isascii() and len(text) < 65_000 else (3, 4)
    literal = text.encode()
    literal += b" " * (64 - (len(literal) + 9 + size) % 64) + b"\n"
    return _MAGIC + bytes([version, 0]) + len(literal).to_bytes(size, "little") + literal


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    length = _header_bounds((yield from member.peek(member.start, 12)))[1]
    if length > LONGEST_HEADER:
        return member.start
    start = yield from member.peek(member.start, length)
    tensor = read_header(start, member.name.removesuffix(".npy"), member.start)
    if not tensor or tensor.stop > member.stop:
        return member.start
    if (width := np.dtype(tensor.numpy_type).itemsize) > LARGEST_PART:
        return member.start
    yield Header(member.start, position := tensor.start)
    parts = cut_evenly(tensor.stored_shape, LARGEST_PART // width) if tensor.size else [(0, (0,))]
    for _first, shape in parts:
        size, offset = math.prod(shape) * width, position - tensor.start
        columns = tensor.columns_in(size)
        yield _Part(position, position + size, tensor, offset, columns, TIE_WINDOW, shape)
        position += size
    return position
