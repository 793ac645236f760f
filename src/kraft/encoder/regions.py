"""Code a block's regions by their own models, and the bytes around them as plain bytes."""

import dataclasses
import zlib
from collections import defaultdict

import numpy as np

from kraft.encoder.levels import Level
from kraft.encoder.pieces import encoding_memory
from kraft.formats.cutter import mostly_typed
from kraft.formats.regions import Job, Region
from kraft.models.lz77 import Matches
from kraft.models.piece import Bytes, EncodePieces, Piece, silenced
from kraft.models.spans import Span, coded_size, joined, runs, size_of, stored

_SAMPLE = 1 << 17
_PROBE = 32


def moved(regions: list[Region], distances: list[int]) -> list[Region]:
    return [
        dataclasses.replace(each, start=each.start + distance, stop=each.stop + distance)
        for each, distance in zip(regions, distances, strict=True)
    ]


def models_memory(size: int, regions: list[Region], level: Level) -> int:
    """The most bytes that the models allocate for a block of `size` bytes."""
    typed = sum(each.stop - each.start for each in regions)
    for_plain = (
        []
        if regions and mostly_typed(size, typed) and not level.models_headers
        else [encoding_memory(level, size)]
    )
    return max(for_plain + [each.memory() for each in regions])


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


def separate(matches: Matches, regions: list[Region]) -> tuple[Matches, list[Region]]:
    """Give each byte to one of the two, and count the regions from the start of the literals.

    A region that is mostly matches is given up. Any other stays whole.
    """
    if not len(matches) or not regions:
        return matches, regions
    before = _matched_before(matches, [each.start for each in regions])
    matched = _matched_before(matches, [each.stop for each in regions]) - before
    kept = [
        each for each, own in zip(regions, matched, strict=True) if 2 * own < each.stop - each.start
    ]
    matches = outside(matches, np.array([(each.start, each.stop) for each in kept]), 8)
    before = _matched_before(matches, [each.start for each in kept])
    return matches, moved(kept, (-before).tolist())


def _gaps(pieces: list[Piece], size: int) -> list[Span]:
    spans = sorted(span for piece in pieces for span in piece.spans)
    edges = [0, *(edge for span in spans for edge in span), size]
    return [gap for gap in zip(edges[::2], edges[1::2], strict=True) if gap[0] < gap[1]]


def _in_block(spans: list[Span], gaps: list[Span]) -> list[Span]:
    """Where in the block lie these ordered spans of its joined gaps."""
    found, remaining = [], iter(gaps)
    shift = limit = 0
    for start, stop in spans:
        while start < stop:
            while start >= limit:
                first, last = next(remaining)
                shift, limit = first - limit, limit + last - first
            found.append((start + shift, min(stop, limit) + shift))
            start = min(stop, limit)
    return found


def _recurs(sample: bytes) -> bool:
    """Whether any of a few varied stretches occurs twice. It costs a tenth of a millisecond."""
    for eighth in 4, 6, 7:
        start = len(sample) * eighth // 8 // _PROBE * _PROBE
        probe = sample[start : start + _PROBE]
        if len(set(probe)) > _PROBE // 2 and sample.find(probe, 0, start) >= 0:
            return True
    return False


def _better_as_bytes(piece: Piece, data: Bytes, job: Job, plain: EncodePieces) -> bool:
    """Whether a sample is much smaller as plain bytes. Deflate first tells if that could be."""
    whole = joined(data, piece.spans)
    sample = whole[max(len(whole) - _SAMPLE, 0) // 16 * 8 :][:_SAMPLE]
    # Those who ask for the model of arrays expect its speed, which even deflate would halve.
    if not (job.recognised or _recurs(sample.tobytes())):
        return False
    typed = len(piece.payload) * len(sample) / len(whole)
    if len(zlib.compress(sample.data, 1)) > min(1.6 * typed, 0.75 * len(sample)):
        return False
    return coded_size(plain(sample, silenced(job.progress))) < 0.9 * typed


def _by_own_models(
    data: Bytes, regions: list[Region], job: Job, level: Level, plain: EncodePieces
) -> list[Piece]:
    by_kind = defaultdict(list)
    for region in regions:
        by_kind[type(region)].append(region)
    pieces = []
    for kind, own in by_kind.items():
        doubtful = kind.misses_repeats and level.retries_typed
        for piece in kind.encode_all(own, data, job):
            if doubtful and _better_as_bytes(piece, data, job, plain):
                continue
            size = size_of(piece.spans)
            pieces.append(piece if len(piece.payload) < size else stored(data, piece.spans))
            job.progress(0 if kind.reports_progress else size)
    return pieces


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
    usual, chosen = (
        _by_own_models(data, regions, quiet, level, plain),
        np.zeros(len(data), np.bool_),
    )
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
    pieces = _by_own_models(
        data, [x for x in regions if not _fits_images(x, job)], job, level, plain
    )
    if images := [each for each in regions if _fits_images(each, job)]:
        pieces += _as_images(data, images, job, level, plain)
    if not (gaps := _gaps(pieces, len(data))):
        return pieces
    if not level.models_headers and _is_negligible(size_of(gaps), pieces):
        job.progress(size_of(gaps))
        return [*pieces, stored(data, gaps)]
    others = plain(joined(data, gaps), job.progress)
    return pieces + [
        dataclasses.replace(each, spans=_in_block(each.spans, gaps)) for each in others
    ]


def _is_negligible(plain_size: int, pieces: list[Piece]) -> bool:
    coded = coded_size(pieces)
    return mostly_typed(coded + plain_size, coded)
