"""Samples in one array, cut into sequences that fit the horizon, and batches of those."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kraft.jit import Array, kernel, readonly
from kraft.models.byte_transformer.network import Architecture
from kraft.models.byte_transformer.taps import tap_row, tap_table
from kraft.models.piece import Bytes

PADDING = -1
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Batch:
    """Sequences one after another, each padded to whole blocks. None attends to another."""

    size: int
    """The number of targets that are bytes."""
    rows: Tensor
    """(positions, taps): the rows of the embedding that predict each target."""
    targets: Tensor
    """(positions,): a byte, or `PADDING`."""
    places: Tensor
    """(blocks,): each block's index in its sequence."""


@kernel
def _fill(table: Array, data: Bytes, blocks: Array, rows: Array, targets: Array) -> None:
    for block in range(len(blocks)):
        start, first, stop = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        for offset in range(min(targets.shape[1], stop - first)):
            targets[block, offset] = data[start + first + offset]
            for tap in range(len(table)):
                rows[block, offset, tap] = tap_row(table[tap], data, start, first + offset)


def _counted(counts: Indices) -> tuple[Indices, Indices]:
    """For groups of these sizes, each member's group and its index there."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]


class Corpus:
    """Streams, which are records with their terminators or images, as a network sees them."""

    def __init__(self, streams: Sequence[bytes], architecture: Architecture) -> None:
        self.data = readonly(np.frombuffer(b"".join(streams), np.uint8))
        pattern, self._block = architecture.pattern, architecture.pattern.block
        self._taps = tap_table(architecture.taps, architecture.image)
        sizes, span = np.array([*map(len, streams)]), pattern.horizon * pattern.block
        stream, part = _counted(-(-sizes // span))
        firsts, starts = part * span, np.cumsum(sizes) - sizes
        self.lengths: Indices = np.minimum(sizes[stream] - firsts, span)
        # Each sequence: where its stream starts, then its own start and stop within that.
        self._sequences = np.stack([starts[stream], firsts, firsts + self.lengths], 1)
        self._order = functools.lru_cache(maxsize=2)(self._shuffled)

    def __len__(self) -> int:
        return len(self.lengths)

    def _shuffled(self, seed: int, epoch: int) -> Indices:
        return np.random.default_rng([seed, epoch]).permutation(len(self))

    def draw(self, seed: int, first: int, count: int) -> Indices:
        """Part of an endless run of shuffled epochs, so that a step's number decides its data."""
        places = (divmod(each, len(self)) for each in range(first, first + count))
        return np.array([self._order(seed, epoch)[index] for epoch, index in places])

    def batch(self, sequences: Indices, device: torch.device) -> Batch:
        block = self._block
        owners, places = _counted(-(-self.lengths[sequences] // block))
        blocks = self._sequences[sequences[owners]]
        blocks[:, 1] += places * block
        rows = np.zeros((len(blocks), block, len(self._taps)), np.int64)
        targets = np.full((len(blocks), block), PADDING)
        _fill(self._taps, self.data, blocks, rows, targets)
        arrays = rows.reshape(targets.size, -1), targets.ravel(), places
        size = int(self.lengths[sequences].sum())
        return Batch(size, *(torch.from_numpy(each).to(device) for each in arrays))

    def spread(self, size: int, each: int, device: torch.device) -> list[Batch]:
        """About `size` bytes from all over the corpus, in batches of about `each`."""
        chosen = np.arange(0, len(self), -(-len(self.data) // size))
        count = min(-(-int(self.lengths[chosen].sum()) // each), len(chosen))
        return [self.batch(part, device) for part in np.array_split(chosen, count)]
