"""Code a block's regions by their own models, and the bytes around them as plain bytes."""

import bisect
import dataclasses
from collections import defaultdict

import numpy as np

from kraft.encoder.levels import Level
from kraft.encoder.pieces import encoding_memory
from kraft.formats.cutter import mostly_typed
from kraft.formats.numbers import Numbers
from kraft.formats.packed import Packed, batch_memory
from kraft.formats.rasters import Raster
from kraft.formats.regions import Job, Region
from kraft.models.lz77 import Matches
from kraft.models.piece import Bytes, EncodePieces, Piece, silenced
from kraft.models.spans import coded_size, gaps_between, joined, placed, runs, size_of, stored
from kraft.support.workers import NESTED_MEMORY, spread

# No rival could save enough of a shorter payload to be worth the time that it takes to start.
_SHORT_ENOUGH = 64
_NEGLIGIBLE = 100


def moved(regions: list[Region], distances: list[int]) -> list[Region]:
    return [
        dataclasses.replace(each, start=each.start + distance, stop=each.stop + distance)
        for each, distance in zip(regions, distances, strict=True)
    ]


def models_memory(size: int, regions: list[Region], level: Level) -> int:
    """The most bytes that the models allocate for a block of `size` bytes."""
    sizes = [each.stop - each.start for each in regions]
    # A rival may take a region as plain bytes.
    few = regions and mostly_typed(size, sum(sizes)) and not level.models_headers
    plain = encoding_memory(level, max(size - sum(sizes), *sizes) if few else size)
    return max([plain, batch_memory(regions), *(each.memory() for each in regions)])


def _matched_before(matches: Matches, positions: list[int]) -> Matches:
    starts, stops = np.append(0, matches[:, 0]), np.append(0, matches[:, 1])
    last = np.searchsorted(starts, positions, "right") - 1
    counts: Matches = np.cumsum(stops - starts)[last] - np.maximum(stops[last] - positions, 0)
    return counts


def outside(matches: Matches, spans: Matches, shortest: int) -> Matches:
    """What is left of `matches`, if `shortest` or more, beside ordered rows of (start, stop)."""
    if not len(matches) or not len(spans):
        return matches
    edges = np.union1d(matches[:, :2], spans[:, :2])
    starts, stops = edges[:-1], edges[1:]
    own, other = (np.searchsorted(each[:, 0], starts, "right") - 1 for each in (matches, spans))
    kept = (own >= 0) & (starts < matches[own, 1]) & ((other < 0) | (starts >= spans[other, 1]))
    kept &= stops - starts >= shortest
    return np.column_stack([starts[kept], stops[kept], matches[own[kept], 2]])


def _matched_in(matches: Matches, regions: list[Region]) -> list[int]:
    before = _matched_before(matches, [each.start for each in regions])
    return (_matched_before(matches, [each.stop for each in regions]) - before).tolist()  # type: ignore[no-any-return]


def sparing(matches: Matches, regions: list[Region]) -> Matches:
    """`matches` without those in regions, unless they make up most of one."""
    if not len(matches) or not regions:
        return matches
    whole = [
        (each.start, each.stop)
        for each, matched in zip(regions, _matched_in(matches, regions), strict=True)
        if matched < each.most_matched * (each.stop - each.start)
    ]
    return outside(matches, np.array(whole), 8)


def _shortened(region: Region, matches: Matches, matched: int) -> Region | None:
    size = region.stop - region.start - matched
    if not size or not isinstance(region, Numbers):
        return None
    edges = matches[slice(*np.searchsorted(matches[:, 0], [region.start, region.stop])), :2]
    inner = edges.clip(max=region.stop) - region.start
    return None if size % region.unit or (inner % region.unit).any() else region.shortened(size)


def left_by(matches: Matches, regions: list[Region]) -> list[Region]:
    """What the matches leave of the regions, counted from the start of the literals.

    A region that has matches is given up, unless they leave whole numbers.
    """
    if not len(matches) or not regions:
        return regions
    left = (
        _shortened(each, matches, matched) if matched else each
        for each, matched in zip(regions, _matched_in(matches, regions), strict=True)
    )
    kept = [each for each in left if each]
    before = _matched_before(matches, [each.start for each in kept])
    return moved(kept, (-before).tolist())


def _shortest(
    piece: Piece, first: Region, data: Bytes, job: Job, level: Level, plain: EncodePieces
) -> list[Piece]:
    """`piece`, whose `first` region this is, or shorter ones for the same spans."""
    size, coded = size_of(piece.spans), len(piece.payload)
    if coded < min(size, _SHORT_ENOUGH) or (coded < size and not isinstance(first, Numbers)):
        return [piece]
    values = joined(data, piece.spans)
    if not isinstance(first, Numbers):
        return placed(plain(values, silenced(job.progress)), piece.spans)
    from kraft.encoder.rivals import shortest

    whole = [(0, size)]
    own = Piece(piece.codec, whole, piece.payload) if coded < size else stored(values, whole)
    best = shortest(own, values, first, job, level, plain)
    return [piece] if best[0].payload is piece.payload else placed(best, piece.spans)


def _of_one_kind(data: Bytes, regions: list[Region], job: Job) -> list[tuple[Piece, Region]]:
    """The pieces of regions of one class, each with its first region."""
    kind, starts, found = type(regions[0]), [each.start for each in regions], []
    for piece in kind.encode_all(regions, data, job):
        found.append((piece, regions[bisect.bisect(starts, piece.spans[0][0]) - 1]))
        job.progress(0 if kind.reports_progress else size_of(piece.spans))
    return found


def _by_own_models(
    data: Bytes, regions: list[Region], job: Job, level: Level, plain: EncodePieces
) -> list[Piece]:
    by_kind = defaultdict(list)
    for region in regions:
        by_kind[type(region)].append(region)
    nested = NESTED_MEMORY * any(isinstance(each, Packed) for each in regions)
    memory = max([batch_memory(regions), *(each.memory() for each in regions)]) + nested
    kinds = spread(lambda own: _of_one_kind(data, own, job), list(by_kind.values()), memory)
    found = [each for own in kinds for each in own]
    # The longest payloads come first, since the last hundredth is not worth the rivals' time.
    pieces, done, left = [], 0, sum(len(piece.payload) for piece, _ in found)
    for piece, first in sorted(found, key=lambda each: -len(each[0].payload)):
        settled = _NEGLIGIBLE * left < done and len(piece.payload) < size_of(piece.spans)
        best = [piece] if settled else _shortest(piece, first, data, job, level, plain)
        pieces += best
        done, left = done + coded_size(best), left - len(piece.payload)
    return sorted(pieces, key=lambda piece: piece.spans[0])


def _fits_images(region: Region, job: Job) -> bool:
    size = region.stop - region.start
    return bool(
        job.images and region.may_hold_images and size and not size % job.images.image_bytes
    )


def _as_images(
    data: Bytes, regions: list[Region], job: Job, level: Level, plain: EncodePieces
) -> list[Piece]:
    """One piece of the model of images, unless the regions' own models do better."""
    assert job.images
    quiet = dataclasses.replace(job, progress=silenced(job.progress))
    usual = _by_own_models(data, regions, quiet, level, plain)
    chosen = np.zeros(len(data), np.bool_)
    for region in regions:
        chosen[region.start : region.stop] = True
    spans = runs(chosen)
    cost = size_of(spans) - sum(size_of(each.spans) - len(each.payload) for each in usual)
    own = job.images.images(joined(data, spans), cost, job.progress)
    return [dataclasses.replace(each, spans=spans) for each in own] or usual


def encode_regions(
    data: Bytes, regions: list[Region], job: Job, level: Level, plain: EncodePieces
) -> list[Piece]:
    """Pieces whose spans cover `data` exactly once."""
    others = [each for each in regions if not _fits_images(each, job)]
    pieces = _by_own_models(data, others, job, level, plain)
    if images := [each for each in regions if _fits_images(each, job)]:
        pieces += _as_images(data, images, job, level, plain)
    if not (gaps := gaps_between(pieces, len(data))):
        return pieces
    # Beside the pixel model, the time that a model of bytes takes to start is nothing.
    quick = not level.models_headers and not any(isinstance(x, Raster) for x in regions)
    if quick and not level.zstd and _is_negligible(size_of(gaps), pieces):
        job.progress(size_of(gaps))
        return [*pieces, stored(data, gaps)]
    return pieces + placed(plain(joined(data, gaps), job.progress), gaps)


def _is_negligible(plain_size: int, pieces: list[Piece]) -> bool:
    coded = coded_size(pieces)
    return mostly_typed(coded + plain_size, coded)
