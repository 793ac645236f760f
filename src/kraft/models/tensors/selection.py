"""Turn the tensors of a block into pieces: small ones together, and with a base if that pays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kraft.jit import readonly
from kraft.models.piece import Bytes, Codec, Piece
from kraft.models.spans import Span, coded_size, joined, runs
from kraft.models.tensors import deltas, lossless
from kraft.models.tensors.elements import FLOAT32, SMALLEST_COUNT, Element
from kraft.models.tensors.references import Counterpart

_SMALLEST_ALONE = 16 << 10
_SMALLEST_PIECE = 256
_LARGEST_GROUP = 4 << 20
# Taking rows apart costs two copies, and a span for each run of them.
_FEWEST_NARROW_ROWS = 1 / 64
_BYTES_PER_RUN = 1 << 11
_SAMPLES, _CLEAR_GAIN = 15, 0.85


class Rows(NamedTuple):
    """Whole rows of one tensor, and the same rows of its base."""

    span: Span
    element: Element
    columns: int
    counterpart: Counterpart | None


def _groups(stretches: Iterable[Rows]) -> Iterator[list[Rows]]:
    """Each large stretch alone, and the small ones of each type together."""
    small: dict[tuple[Element, bool], list[Rows]] = defaultdict(list)
    for rows in stretches:
        size = rows.span[1] - rows.span[0]
        if size >= _SMALLEST_ALONE:
            yield [rows]
        elif size:
            small[rows.element, bool(rows.counterpart)].append(rows)
    most = _LARGEST_GROUP // _SMALLEST_ALONE
    for group in small.values():
        yield from (group[first : first + most] for first in range(0, len(group), most))


def _by_packing(
    values: Bytes, spans: list[Span], element: Element, columns: int
) -> list[tuple[list[Span], Element]]:
    """Set apart the rows of float32 that came from a shorter float, such as untrained tokens."""
    if element != FLOAT32 or len(spans) > 1 or columns < SMALLEST_COUNT:
        return [(spans, lossless.narrowest(values, element))]
    row = columns * element.width
    packings = lossless.packings_of(values, len(values) // row)
    narrow = packings > 0
    count = np.count_nonzero(narrow)
    if count < _FEWEST_NARROW_ROWS * len(packings):
        return [(spans, element)]
    shorter = lossless.packed_as(int(np.bitwise_and.reduce(packings[narrow])))
    if count == len(packings):
        return [(spans, shorter)]
    narrow_runs = runs(narrow, row, spans[0][0])
    if shorter == element or len(narrow_runs) * _BYTES_PER_RUN > len(values):
        return [(spans, element)]
    return [(narrow_runs, shorter), (runs(~narrow, row, spans[0][0]), element)]


def _plainly_pays(size: int, values: Bytes, element: Element, level: int) -> bool:
    """Whether a delta of `size` bytes is far below what a sample suggests without it."""
    if lossless.EFFORTS[level].careful or len(values) < _SAMPLES * _SMALLEST_ALONE:
        return False
    sample = readonly(values[: len(values) // 256 * 256].reshape(-1, 256)[::_SAMPLES]).ravel()
    _, payload = lossless.encode(sample, lossless.narrowest(sample, element), 16, level)
    return size < _CLEAR_GAIN * len(payload) * len(values) / len(sample)


def _encode_group(group: list[Rows], data: Bytes, level: int) -> list[Piece]:
    first, spans = group[0], [each.span for each in group]
    element, values = first.element, joined(data, spans)
    if len(values) < _SMALLEST_PIECE:
        return []
    columns = first.columns if len(group) == 1 else len(values) // element.width
    delta = None
    if counterparts := [each.counterpart for each in group if each.counterpart]:
        payload = deltas.encode(values, element, columns, counterparts, level)
        delta = Piece(Codec.TENSOR_DELTA, spans, payload)
        if _plainly_pays(len(payload), values, element, level):
            return [delta]
    alone = []
    for own, kind in _by_packing(values, spans, element, columns):
        part = values if own is spans else joined(data, own)
        codec, code = lossless.encode(part, kind, columns, level)
        alone.append(Piece(codec, own, code))
    return [delta] if delta and len(delta.payload) < coded_size(alone) else alone


def encode_rows(stretches: Iterable[Rows], data: Bytes, level: int) -> Iterator[Piece]:
    for group in _groups(stretches):
        yield from _encode_group(group, data, level)
