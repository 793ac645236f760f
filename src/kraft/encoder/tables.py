"""Find the tables and logs among plain bytes, and code them as columns where that is shorter."""

import numpy as np

from kraft.encoder.levels import ColumnEffort
from kraft.models import zstd
from kraft.models.piece import Bytes, Codec, EncodePieces, Piece, Progress, silenced
from kraft.models.spans import Span, coded_size, joined, placed, runs, size_of
from kraft.support.workers import spread

SMALLEST = 1 << 14
_CHUNK, _GLANCE, _SMOOTHED = 4096, 320, 8
_WEIGHTS = np.zeros(256, np.uint16)
_WEIGHTS[list(b"0123456789,;|\t")], _WEIGHTS[ord('"')] = 2, 1
_BINARY = 1 << 10
_WEIGHTS[[byte for byte in range(1, 32) if byte not in b"\t\n\r\x1b"]] = _BINARY // 8
_WEIGHTS[[0x01, 0x1F]] = 2  # The separators of Hive and of ASCII.
_IN_A_TABLE, _OVER_A_TABLE = 20, 45
"""The least weight of a glance, nearby and in the mean: 3% and 7% of digits and separators."""
_JUDGED_ALONE, _PROBE = 1 << 18, 1 << 15
_SAMPLED_PART, _LEAST_SAMPLE = 64, 3 << 14
_NEARLY_ALL, _SURELY_LONGER = 0.9, 1.1
_QUICK_ZSTD = 3
"""The fastest level that finds far repeats."""


def _to_the_byte(data: Bytes, start: int, stop: int) -> Span:
    """A file in an archive lies between zeros, so nearby ones mark the true ends of a stretch."""
    before, after = max(start - _CHUNK, 0), stop - _CHUNK
    head = data[before : start + _CHUNK].tobytes().rfind(0)
    tail = data[after : stop + _CHUNK].tobytes().find(0)
    if tail < 0 and len(data) - stop < _CHUNK:
        stop = len(data)
    return start if head < 0 else before + head + 1, stop if tail < 0 else after + tail


def _candidates(data: Bytes) -> list[Span]:
    """Stretches of text with many digits or separators, from a glance at each chunk."""
    glances = data[: len(data) // _CHUNK * _CHUNK].reshape(-1, _CHUNK)[:, :_GLANCE]
    weights = _WEIGHTS.take(glances).sum(axis=1, dtype=np.int64)
    is_text = weights < _BINARY
    nearby = np.convolve(weights * is_text, np.ones(_SMOOTHED, np.int64))[_SMOOTHED // 2 :]
    found, done = [], 0
    for start, stop in runs(is_text & (nearby[: len(weights)] >= _SMOOTHED * _IN_A_TABLE)):
        own = start + np.flatnonzero(weights[start:stop] >= _IN_A_TABLE)
        if len(own) * _CHUNK >= SMALLEST and weights[own[0] : own[-1] + 1].mean() >= _OVER_A_TABLE:
            first, last = _to_the_byte(data, int(own[0]) * _CHUNK, int(own[-1] + 1) * _CHUNK)
            found.append((max(first, done), last))
            done = last
    return found


def may_hold_tables(data: Bytes) -> bool:
    return len(data) >= SMALLEST and size_of(_candidates(data)) >= SMALLEST


def _middle(data: Bytes, size: int) -> Bytes:
    return data[max(len(data) - size, 0) // 2 :][:size]


def _has_few_templates(text: Bytes, block_size: int) -> bool:
    """Either its lines repeat, or, as with optional keys, the text between its cells does."""
    from kraft.encoder.columns.cutting import MAX_FIELDS, cut

    # Amid other bytes, what is only half regular is likely a list of constants in source code.
    of_lines, probe = 0.4 if len(text) > _NEARLY_ALL * block_size else 0.2, _middle(text, _PROBE)
    limits = (MAX_FIELDS, of_lines), (1, 0.1)
    cuts = ((cut(probe, 4 * _PROBE, cells), most) for cells, most in limits)
    return any(rows and len(rows.templates) <= most * rows.size for rows, most in cuts)


def _regular(data: Bytes, spans: list[Span]) -> list[Span]:
    """Those that pass a probe. Small ones are judged together."""
    small = [span for span in spans if span[1] - span[0] < _JUDGED_ALONE]
    groups = [small] * bool(small) + [
        [span] for span in spans if span[1] - span[0] >= _JUDGED_ALONE
    ]
    kept = (each for each in groups if _has_few_templates(joined(data, each), len(data)))
    return sorted(span for group in kept for span in group)


def _share_of_plain(
    size: int, data: Bytes, effort: ColumnEffort, plain: EncodePieces, progress: Progress
) -> float | None:
    """About `size` over that of `data` as plain bytes, by a sample. None if it is too short.

    Quick zstd shows how much more a model learns from the whole.
    """
    part = min(4 * effort.sample_share, _SAMPLED_PART)
    sample = _middle(data, max(len(data) // part, _LEAST_SAMPLE))
    if 3 * len(sample) > len(data):
        return None
    sampled = coded_size(plain(sample, progress))
    if (share := size / (sampled * len(data) / len(sample))) < effort.sure_by_sample:
        return share
    of_whole, of_sample = (len(zstd.encode(x, _QUICK_ZSTD, progress)) for x in (data, sample))
    return size / (sampled * of_whole / of_sample)


def _shorter(
    data: Bytes, payload: bytes, effort: ColumnEffort, plain: EncodePieces, progress: Progress
) -> list[Piece]:
    """The table, or the same data as plain bytes, or nothing if those are clearly shorter."""
    table = [Piece(Codec.COLUMNS, [(0, len(data))], payload)]
    share = _share_of_plain(len(payload), data, effort, plain, progress)
    if share and not effort.sure <= share < _SURELY_LONGER:
        return table if share < effort.sure else []
    rival = plain(data, progress)
    return rival if coded_size(rival) < effort.margin * len(payload) else table


def encode_tables(
    data: Bytes, effort: ColumnEffort, plain: EncodePieces, memory: int, progress: Progress
) -> list[Piece]:
    """Pieces for some of `data`. `plain` is their rival, and codes the text in their columns.

    `memory` is the most that either takes.
    """
    least = max(SMALLEST, effort.least_share * len(data))
    if len(data) < least or size_of(spans := _candidates(data)) < least:
        return []
    if size_of(spans := _regular(data, spans)) < least:
        return []
    from kraft.encoder.columns.encoding import encode

    text, quiet = joined(data, spans), silenced(progress)
    length = -(-len(text) // -(-len(text) // effort.longest))

    def tables_from(start: int) -> list[Piece]:
        """One, unless its cells are too many."""
        stop, pieces = min(start + length, len(text)), []
        while stop - start >= SMALLEST:
            size, payload = encode(text[start:stop], effort, plain, memory, quiet)
            part = text[start : start + size]
            own = _shorter(part, payload, effort, plain, quiet) if payload else []
            # Plain bytes do better beside the rest of their block.
            if own and (own[0].codec == Codec.COLUMNS or size > _NEARLY_ALL * len(data)):
                pieces += placed(placed(own, [(start, start + size)]), spans)
                progress(size)
            start += size
        return pieces

    parts = spread(tables_from, range(0, len(text), length), memory)
    return [piece for part in parts for piece in part]


def tables_memory(effort: ColumnEffort, size: int) -> int:
    """The most bytes that finding and coding columns allocates, beside the model of their text."""
    slots = (64 << effort.slot_bits) + (32 << effort.slot_bits + 4) * bool(effort.contexts)
    tree, trials = min(96 * size, 28 * effort.longest), min(256 * size, 40 << 20)
    return (size >= SMALLEST) * (tree + trials + min(slots, 512 * size))
