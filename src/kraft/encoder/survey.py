"""One quick pass over a block, which sorts its chunks into noise and groups of like content.

Only integers and square roots decide, so every machine makes the same groups.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kraft.jit import i64, kernel, readonly, u32, u64
from kraft.jit.lanes import load_word
from kraft.models.piece import Bytes

Counts = NDArray[np.int64]
Mask = NDArray[np.bool_]

CHUNK = 4096
_MIN_GROUP_CHUNKS = 5
_MAX_GROUPS = 10
_UNIT = 1024
_ALIKE = 0.87 * _UNIT**2
_SEEN_BITS = 15
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Group:
    chunks: Mask
    counts: Counts
    """How often each byte occurs in those chunks."""


@kernel
def _count(
    data: Bytes, seen: NDArray[np.uint32], counts: NDArray[np.uint16], repeats: Counts
) -> None:
    """For each chunk, count its bytes, and its strings of four that were seen lately."""
    for chunk in range(len(counts)):
        start, row, found = chunk * CHUNK, counts[chunk], 0
        stop = min(start + CHUNK, len(data))
        for position in range(start, stop):
            row[data[u64(position)]] += 1
        for position in range(start, min(stop, len(data) - 7)):
            four = u32(load_word(data, position))
            place = u64(four) * u64(_SPREAD) >> u64(64 - _SEEN_BITS)
            found += i64(seen[place] == four)
            seen[place] = four
        repeats[chunk] = found


def _noise(counts: NDArray[np.uint16], repeats: Counts) -> Mask:
    """The chunks that neither uneven byte counts nor repeats would shrink by about 1%."""
    sizes = counts.sum(axis=1, dtype=np.int64)
    equal_pairs = np.einsum("ij,ij->i", counts, counts, dtype=np.int64) - sizes
    # A pair of even bytes is equal once in 256 times. At a fifth more, xz gains nothing yet.
    even = equal_pairs * 256 * 5 <= sizes * (sizes - 1) * 6
    return np.asarray(even & (repeats * 400 < sizes))


def _directions(counts: Counts) -> Counts:
    """Roots of the frequencies, whose dot product is `_UNIT` squared for equal frequencies."""
    totals = np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return np.asarray(np.sqrt(counts * _UNIT**2 // totals), np.int64)


def _cluster(counts: Counts) -> Counts:
    """Label each chunk with the nearest of a few typical ones."""
    directions = _directions(counts)
    left, left_counts = directions, counts
    centres: list[Counts] = []
    for _ in range(2 * _MAX_GROUPS):
        if len(left) < _MIN_GROUP_CHUNKS or len(centres) == _MAX_GROUPS:
            break
        typical = left[np.argmax(left @ _directions(left_counts.sum(axis=0)))]
        members = left @ typical >= _ALIKE
        if members.sum() >= _MIN_GROUP_CHUNKS:
            centres.append(_directions(left_counts[members].sum(axis=0)))
        left, left_counts = left[~members], left_counts[~members]
    if len(centres) < 2:
        return np.zeros(len(counts), np.int64)
    return np.asarray(np.argmax(directions @ np.transpose(centres), axis=1), np.int64)


def survey(data: Bytes) -> tuple[Mask, list[Group]]:
    """The chunks that are not worth modelling, and the rest in groups, the largest first."""
    chunks = -(-len(data) // CHUNK)
    counts, repeats = np.zeros((chunks, 256), np.uint16), np.zeros(chunks, np.int64)
    _count(readonly(data), np.zeros(1 << _SEEN_BITS, np.uint32), counts, repeats)
    noise = _noise(counts, repeats)
    kept = np.flatnonzero(~noise)
    if not len(kept):
        return noise, []
    labels = np.full(chunks, -1)
    labels[kept] = _cluster(counts[kept].astype(np.int64))
    groups = [
        Group(labels == label, counts[labels == label].sum(axis=0, dtype=np.int64))
        for label in sorted(set(labels[kept].tolist()))
    ]
    return noise, sorted(groups, key=lambda group: -group.counts.sum())
