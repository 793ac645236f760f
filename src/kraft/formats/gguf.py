"""GGUF, versions 2 and 3: metadata, a list of tensors, and their data, often quantised."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from kraft.formats.regions import LONGEST, Job, Member, Parser, Recogniser, Region
from kraft.formats.slabs import Slab, slabs
from kraft.formats.tensors import Tensor, is_shape, tie_reaches
from kraft.models import fields, zstd
from kraft.models.arrays.shapes import Shape
from kraft.models.piece import Bytes, Codec, Piece, silenced
from kraft.models.spans import coded_size, joined
from kraft.models.tensors.elements import BYTE, ELEMENTS, FLOAT16, SMALLEST_COUNT


class _Blocks(NamedTuple):
    """A type of ggml: the weights in a block, and its fields' widths. Those of 2 are float16."""

    name: str
    weights: int
    widths: tuple[int, ...]


_PLAIN = {0: "F32", 1: "F16", 24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 30: "BF16"}
_QUANTISED = {
    2: _Blocks("Q4_0", 32, (2, 16)),
    3: _Blocks("Q4_1", 32, (2, 2, 16)),
    6: _Blocks("Q5_0", 32, (2, 4, 16)),
    7: _Blocks("Q5_1", 32, (2, 2, 4, 16)),
    8: _Blocks("Q8_0", 32, (2, 32)),
    10: _Blocks("Q2_K", 256, (16, 64, 2, 2)),
    11: _Blocks("Q3_K", 256, (32, 64, 8, 4, 2)),
    12: _Blocks("Q4_K", 256, (2, 2, 4, 4, 4, 128)),
    13: _Blocks("Q5_K", 256, (2, 2, 4, 4, 4, 32, 128)),
    14: _Blocks("Q6_K", 256, (128, 64, 16, 2)),
    16: _Blocks("IQ2_XXS", 256, (2, 64)),
    17: _Blocks("IQ2_XS", 256, (2, 64, 8)),
    18: _Blocks("IQ3_XXS", 256, (2, 64, 32)),
    19: _Blocks("IQ1_S", 256, (2, 32, 16)),
    20: _Blocks("IQ4_NL", 32, (2, 16)),
    21: _Blocks("IQ3_S", 256, (2, 64, 8, 32, 4)),
    22: _Blocks("IQ2_S", 256, (2, 32, 32, 8, 8)),
    23: _Blocks("IQ4_XS", 256, (2, 2, 4, 128)),
    29: _Blocks("IQ1_M", 256, (32, 16, 8)),
    34: _Blocks("TQ1_0", 256, (48, 4, 2)),
    35: _Blocks("TQ2_0", 256, (64, 2)),
    39: _Blocks("MXFP4", 32, (1, 16)),
    40: _Blocks("NVFP4", 64, (4, 32)),
    41: _Blocks("Q1_0", 128, (2, 16)),
}
_WIDTHS = {each.name: each.widths for each in _QUANTISED.values()}
_VALUE_BYTES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
_STRING, _ARRAY = 8, 9
_ALIGNMENT, _USUAL_ALIGNMENT = b"general.alignment", 32
_FIRST_PEEK, _MOST_ENTRIES, _MOST_AXES = 1 << 16, 1 << 16, 8
_SLAB = 4 << 20
_SMALL_SHARE, _HEADER_LEVEL = 32, 7
_length = struct.Struct("<Q").unpack_from


@dataclass(frozen=True)
class _Metadata(Region):
    """A vocabulary beside far larger weights. Mixing it would take longer than all of those do."""

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        from kraft.models.tensors.lossless import EFFORTS

        for each in () if EFFORTS[job.level].careful else regions:
            payload = zstd.encode(
                data[each.start : each.stop], _HEADER_LEVEL, silenced(job.progress)
            )
            yield Piece(Codec.ZSTD, [(each.start, each.stop)], payload)


@dataclass(frozen=True)
class _Quantised(Slab):
    """Whole blocks, each of whose fields is coded as a tensor of its own."""

    @property
    def dtype(self) -> "np.dtype[Any]":
        return np.dtype((np.void, sum(_WIDTHS[self.tensor.dtype])))

    @property
    def axes(self) -> Shape:
        return (0,)

    @staticmethod
    def full_size(tensor: Tensor) -> int:
        row, block = tensor.size // math.prod(tensor.shape[:-1]), sum(_WIDTHS[tensor.dtype])
        return _SLAB // row * row or _SLAB // block * block

    def _by_fields(self, values: Bytes, level: int) -> bytes:
        from kraft.models.tensors import lossless

        widths, pieces = _WIDTHS[self.tensor.dtype], []
        apart, count = fields.rearranged(values, widths, weave=False), len(values) // self.unit
        row = self.tensor.size * self.tensor.shape[-1] // (math.prod(self.tensor.shape) * self.unit)
        for width, span in zip(widths, fields.spans_of(len(values), widths), strict=True):
            element, columns = FLOAT16 if width == 2 else BYTE, count if count % row else row
            codec, payload = lossless.encode(joined(apart, [span]), element, columns, level)
            pieces.append(Piece(codec, [span], payload))
        return fields.pack(widths, pieces)

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        for each in (x for x in regions if x.stop - x.start >= SMALLEST_COUNT * x.unit):
            payload = each._by_fields(data[each.start : each.stop], job.level)
            as_delta = list(super().encode_all([each], data, job)) if job.counterpart else []
            own = [Piece(Codec.FIELDS, [(each.start, each.stop)], payload)]
            yield from as_delta if 0 < coded_size(as_delta) < len(payload) else own


class _Header:
    """Reads the start of a file. Raises `struct.error` where that is too short."""

    def __init__(self, data: bytes) -> None:
        self._data, self.position = data, 8

    def numbers(self, layout: str) -> tuple[int, ...]:
        found = struct.unpack_from(f"<{layout}", self._data, self.position)
        self.position += struct.calcsize(f"<{layout}")
        return found

    def text(self) -> bytes:
        (length,) = self.numbers("Q")
        self.position += length
        return self._data[self.position - length : self.position]

    def skip_value(self, kind: int) -> None:
        kind, count = self.numbers("IQ") if kind == _ARRAY else (kind, 1)
        if kind != _STRING:
            self.position += count * _VALUE_BYTES[kind]
            return
        data, position = self._data, self.position
        for _ in range(count):
            position += 8 + _length(data, position)[0]
        self.position = position

    def tensor(self) -> Tensor | None:
        """Its start counts from that of the data. None for a type that is not known."""
        name, (axes,) = self.text().decode(errors="replace"), self.numbers("I")
        if axes > _MOST_AXES:
            raise ValueError
        *lengths, kind, offset = self.numbers(f"{axes}QIQ")
        shape, count = tuple(reversed(lengths)), math.prod(lengths)
        if is_shape(shape) and kind in _PLAIN:
            return Tensor(name, _PLAIN[kind], shape, offset, count * ELEMENTS[_PLAIN[kind]].width)
        blocks = _QUANTISED.get(kind)
        if is_shape(shape) and blocks and axes and count and not lengths[0] % blocks.weights:
            return Tensor(
                name, blocks.name, shape, offset, count // blocks.weights * sum(blocks.widths)
            )
        return None

    def tensors(self) -> list[Tensor]:
        """In the order of their data. `position` is then where that starts."""
        (count, entries), alignment = self.numbers("QQ"), _USUAL_ALIGNMENT
        if max(count, entries) > _MOST_ENTRIES:
            raise ValueError
        for _ in range(entries):
            key, (kind,) = self.text(), self.numbers("I")
            if key == _ALIGNMENT:
                alignment = struct.unpack_from("<I", self._data, self.position)[0] or alignment
            self.skip_value(kind)
        found = [self.tensor() for _ in range(count)]
        self.position += -self.position % alignment
        return sorted(filter(None, found), key=lambda tensor: (tensor.start, tensor.size))


def _read_header(member: Member) -> Parser[list[Tensor]]:
    count = _FIRST_PEEK
    while True:
        header = _Header(data := (yield from member.peek(member.start, count)))
        try:
            return [each.moved(member.start + header.position) for each in header.tensors()]
        except struct.error:
            if len(data) < count or count >= LONGEST:
                return []
            count = min(8 * count, LONGEST)
        except (ValueError, KeyError, OverflowError):
            return []


def parse(member: Member, recognise: Recogniser) -> Parser[int]:
    tensors, position = (yield from _read_header(member)), member.start
    header = tensors[0].start - position if tensors else 0
    size = min(tensors[-1].stop, member.stop) - position if tensors else 0
    if 0 < header <= LONGEST and _SMALL_SHARE * header < size:
        yield _Metadata(position, position := position + header)
    for tensor, reach in zip(tensors, tie_reaches(tensors, member.depth), strict=True):
        if position <= tensor.start and tensor.stop <= member.stop:
            yield from slabs(tensor, reach, _Quantised if tensor.dtype in _WIDTHS else Slab)
            position = tensor.stop
    return position
