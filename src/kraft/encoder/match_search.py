"""Index a block, match it against itself and earlier blocks, and keep the matches that pay."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kraft.encoder.anchors import (
    CONTEXT,
    HASH_SHIFT,
    MIN_GAP,
    POSITION_MASK,
    PROBE,
    UNIQUE,
    Numbers,
    find_anchors,
    find_matches,
)
from kraft.encoder.deduplication import overlaid
from kraft.models.piece import Bytes
from kraft.models.spans import runs

# From these lengths on a match is always taken: within the block, and from an earlier one.
_LONG_NEAR = 4096
_LONG_FAR = 1024
_SHORTEST = 16
# Matches with gaps and changes of distance up to these form a run: one stretch, lightly edited.
_RUN_GAP = 1024
_RUN_DRIFT = 256
# A run is taken if it covers this many unique anchors, and one more for every ten of its matches.
_RUN_NOVELTY = 4
_MATCHES_PER_ANCHOR = 10
_CELL, _EDIT_REACH, _FEWEST_EDITS = 256, 1 << 16, 4
_DISTINCT_NEAR_EDITS, _BYTES_IN_A_MATCH = 42, 3


@dataclass(frozen=True)
class IndexedBlock:
    data: Bytes
    position: int
    table: Numbers

    @property
    def memory(self) -> int:
        return self.data.nbytes + self.table.nbytes


def index_block(
    data: Bytes, position: int, *, short: bool
) -> tuple[IndexedBlock, Callable[[list[IndexedBlock]], Numbers]]:
    """The block as a source, and a function that gives its matches, given the earlier sources."""
    anchors = np.empty(len(data) // MIN_GAP + 1, np.int64)
    anchors = anchors[: find_anchors(data, anchors)]
    block = IndexedBlock(data, position, np.zeros(2 << len(anchors).bit_length(), np.int64))
    matches = _matches(block, anchors, block)
    matches[:, 3] *= short
    near = _without_overlap(matches[_plainly_pays(matches, _LONG_NEAR)])
    edited = _edited_noise(data, matches)

    def search(earlier: list[IndexedBlock]) -> Numbers:
        found = search_anchors(earlier) if earlier else near
        if not len(edited):
            return found
        from kraft.encoder.repeats import find_short_matches

        return overlaid(find_short_matches(data, position, edited), found, _SHORTEST)

    def search_anchors(earlier: list[IndexedBlock]) -> Numbers:
        wanted = anchors
        if len(near):
            edges = np.searchsorted(near[:, :2].ravel(), anchors & POSITION_MASK, "right")
            wanted = anchors[edges % 2 == 0]
        # Only an anchor that never recurred is still in the table as it is.
        is_unique = block.table[wanted >> HASH_SHIFT & len(block.table) - 1] == wanted
        marked, unique = wanted | UNIQUE * is_unique, wanted[is_unique] & POSITION_MASK
        chosen = [near]
        for source in earlier:
            far = _matches(block, marked, source)
            chosen.append(far[_plainly_pays(far, _LONG_FAR) | _in_novel_run(far, unique), :3])
        return _without_overlap(np.concatenate(chosen))

    return block, search


def _matches(block: IndexedBlock, anchors: Numbers, source: IndexedBlock) -> Numbers:
    """A row (start, stop, distance, is noise) for each match. They may overlap."""
    found = np.empty(4 * (len(anchors) + len(block.data) // MIN_GAP), np.int64)
    seen, learn = np.zeros(256, np.int64), source is block
    count = find_matches(block.data, anchors, source.data, source.table, learn, seen, found)
    matches = found[:count].reshape(-1, 4)
    matches[:, 2] = block.position - source.position - matches[:, 2]
    return matches


def _edited_noise(data: Bytes, matches: Numbers) -> Numbers:
    """Spans of noise near where short matches come again at about one distance, as after edits."""
    short = (matches[:, 3] > 0) & (matches[:, 1] - matches[:, 0] < _LONG_FAR)
    start, _, distance, _ = matches[short].T
    order = np.lexsort((start, distance))
    again = (np.diff(distance[order]) <= _RUN_DRIFT) & (abs(np.diff(start[order])) < _EDIT_REACH)
    cells, reach = len(data) // _CELL, _EDIT_REACH // _CELL
    if not len(edits := np.sort(start[order][1:][again]) // _CELL):
        return np.empty((0, 4), np.int64)
    first, last = (np.searchsorted(edits, np.arange(cells) + each) for each in (-reach, reach))
    near = last - first >= _FEWEST_EDITS
    probes = np.sort(data[: cells * _CELL].reshape(cells, _CELL)[near, :PROBE])
    near[near] = np.count_nonzero(np.diff(probes), axis=1) >= _DISTINCT_NEAR_EDITS
    return np.array([(*span, 1, _BYTES_IN_A_MATCH) for span in runs(near, _CELL)], np.int64)


def _plainly_pays(matches: Numbers, long: int) -> NDArray[np.bool_]:
    start, stop, _, noise = matches.T
    return np.asarray((stop - start >= long) | (noise > 0))


def _in_novel_run(matches: Numbers, unique: Numbers) -> NDArray[np.bool_]:
    """Whether each match lies in a run of bytes that this block holds nowhere else."""
    start, stop, distance, _ = matches.T
    # An anchor counts only if all the bytes that it was picked by lie inside the match.
    novelty = np.searchsorted(unique, stop + 1) - np.searchsorted(unique, start + CONTEXT)
    breaks = np.zeros(len(matches), np.bool_)
    breaks[1:] = (abs(np.diff(distance)) > _RUN_DRIFT) | (abs(start[1:] - stop[:-1]) > _RUN_GAP)
    run = np.cumsum(breaks)
    spare = np.bincount(run, np.maximum(novelty, 0)) - _RUN_NOVELTY
    return np.asarray((spare * _MATCHES_PER_ANCHOR >= np.bincount(run))[run])


def _without_overlap(matches: Numbers) -> Numbers:
    """Each match from where those that start before it end, if enough of it is left."""
    kept = matches[np.lexsort((-matches[:, 1], matches[:, 0])), :3]
    kept[1:, 0] = np.maximum(kept[1:, 0], np.maximum.accumulate(kept[:-1, 1]))
    return np.asarray(kept[kept[:, 1] - kept[:, 0] >= _SHORTEST])
