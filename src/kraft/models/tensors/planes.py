"""The fast model: each byte of a word has its own plane, coded by its frequencies or stored.

In trained weights only the exponent's plane is far from uniform, so most bytes are only moved.
"""

from enum import IntEnum

import numpy as np

from kraft.coders.counting import Counts, apportioned
from kraft.coders.interleaved import InterleavedAns, count_symbols
from kraft.models.piece import Bytes
from kraft.models.tensors import plane_steps as steps
from kraft.models.tensors.elements import Element
from kraft.models.tensors.symbols import Parts, length_of, pack_symbols, read_symbols
from kraft.support.heap import reuse_freed_arrays
from kraft.support.wire import Fields

_WIDEST_IN_VECTORS = 4
_GLANCE, _SAMPLE = 1 << 10, 1 << 14
# Bytes that match only this much more often than random ones would shrink by about 1%.
_MATCHES_WORTH_CODING = 1.15 / 256
# Each symbol that gets a slot without having been seen costs 0.0004 bits an element.
_MOST_UNSEEN = 32
_FASTEST_ALPHABET = 32

reuse_freed_arrays()


class _Coding(IntEnum):
    STORED = 0
    CONSTANT = 1
    CODED = 2


def _counts(plane: Bytes) -> Counts | None:
    """Counts that cover each byte of the plane, from a sample if it can. None if it is noise."""
    counts = np.empty(256, np.int64)
    if steps.sample(counts, plane, _GLANCE) < _MATCHES_WORTH_CODING:
        return None
    low, low_positive, high = steps.find_range(plane)
    steps.sample(counts, plane, _SAMPLE)
    possible = counts[low_positive : high + 1]
    if len(possible) - np.count_nonzero(possible) > _MOST_UNSEEN:
        return count_symbols(plane, high + 1).ravel()
    np.maximum(possible, 1, out=possible)
    counts[low] = max(counts[low], 1)
    return counts[: high + 1]


def _shortened(plane: Bytes) -> Parts | None:
    counts = _counts(plane)
    if counts is None:
        return None
    if (used := np.count_nonzero(counts)) == 1:
        return [bytes([_Coding.CONSTANT, plane[0]])]
    coder = InterleavedAns(apportioned(counts[None], 11 if used <= _FASTEST_ALPHABET else 12))
    parts = [bytes([_Coding.CODED]), *pack_symbols(coder, plane)]
    return parts if length_of(parts) <= len(plane) else None


def encode(data: Bytes, element: Element) -> memoryview:
    """The payload for read-only `data`, which holds sixteen elements or more.

    It is made in place: planes that stay stored, as the lower ones mostly do, are never moved.
    """
    head, depth, count = element.pack(), element.word_bytes, len(data) // element.width
    payload = np.empty(len(head) + depth * (1 + count), np.uint8)
    planes = payload[len(head) :].reshape(depth, 1 + count)
    if element.width > _WIDEST_IN_VECTORS:
        planes[:, 1:] = data.reshape(count, depth).T
    else:
        turn = min(element.mantissa, 1)
        steps.split(planes.ravel(), data, depth, element.width, element.packing, turn)
    planes[:, 0] = _Coding.STORED
    view, end = payload.data, len(head)
    view[:end] = head
    for index, plane in enumerate(planes):
        in_place = end == len(head) + index * len(plane)
        parts = _shortened(plane[1:])
        for part in parts or [plane.data]:
            if parts or not in_place:
                view[end : end + len(part)] = part
            end += len(part)
    return view[:end]


def _read_plane(fields: Fields, count: int) -> Bytes:
    kind = fields.choice("kind of plane", range(len(_Coding)))
    if kind == _Coding.STORED:
        plane = np.frombuffer(fields.take(count), np.uint8)
    elif kind == _Coding.CONSTANT:
        plane = np.full(count, fields.take(1)[0], np.uint8)
    else:
        read_symbols(fields, plane := np.empty(count, np.uint8))
    plane.flags.writeable = False
    return plane


def decode(fields: Fields, data: Bytes) -> None:
    """Fill `data` from a payload."""
    element = Element.read(fields)
    count, depth = element.count_in(len(data)), element.word_bytes
    planes = [_read_plane(fields, count) for _ in range(depth)]
    if element.width > _WIDEST_IN_VECTORS:
        np.stack(planes, axis=1, out=data.reshape(count, depth))
    else:
        four = tuple(planes * (_WIDEST_IN_VECTORS // depth))
        steps.join(data, four, depth, element.width, element.packing, min(element.mantissa, 1))
