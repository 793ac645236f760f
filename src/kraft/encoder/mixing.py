"""Sort plain bytes into noise and groups of like content, and mix each group by its own recipe."""

import functools

from kraft.encoder.choice import NEAR_NOISE, SMALL, TINY, Choice, choose, describe, describe_tiny
from kraft.encoder.levels import Level, MixingEffort
from kraft.encoder.recipes import Content, recipe_for
from kraft.encoder.survey import CHUNK, Group, Mask, survey
from kraft.models.mixing import codec as mixing
from kraft.models.mixing.engine import memory_needed
from kraft.models.piece import Bytes, Codec, Piece, Progress
from kraft.models.spans import Span, joined, runs, size_of, stored
from kraft.models.table import packed_size
from kraft.support.workers import spread


def _spans(chunks: Mask, size: int) -> list[Span]:
    return [(start, min(stop, size)) for start, stop in runs(chunks, CHUNK)]


def _mixed_or_stored(data: Bytes, spans: list[Span], payload: bytes | None) -> Piece:
    return stored(data, spans) if payload is None else Piece(Codec.MIXING, spans, payload)


def _choose_for_each(data: Bytes, groups: list[Group], level: Level) -> dict[Choice, Group]:
    """Groups that make the same choice are merged, so that one model learns from them all."""
    chosen: dict[Choice, Group] = {}
    for group in groups:
        own = joined(data, _spans(group.chunks, len(data)))
        choice = choose(own, group.counts, level, list(chosen))
        if earlier := chosen.get(choice):
            group = Group(earlier.chunks | group.chunks, earlier.counts + group.counts)
        chosen[choice] = group
    return chosen


def _mixed(data: Bytes, group: Group, choice: Choice, level: Level, progress: Progress) -> Piece:
    spans = _spans(group.chunks, len(data))
    own = joined(data, spans)
    described = describe(own, group.counts, choice, level.mixing, len(own) < SMALL)
    return _mixed_or_stored(data, spans, mixing.encode(*described, progress))


def _lz_ans(data: Bytes, chunks: Mask, progress: Progress, *, search: bool) -> tuple[Piece, int]:
    """A piece of fixed tables or of stored bytes, and the number of its matches."""
    from kraft.models.lz_ans import codec as lz_ans
    from kraft.models.lz_ans import matches

    spans = _spans(chunks, len(data))
    own = joined(data, spans)
    table = matches.find(own, progress) if search else matches.NO_MATCHES
    payload = lz_ans.encode(own, table)
    if len(payload) >= len(own):
        return stored(data, spans), 0
    return Piece(Codec.LZ_ANS, spans, payload), table.shape[1]


def _noisy_pieces(
    data: Bytes, noise: Mask, near: Group | None, level: Level, progress: Progress
) -> list[Piece]:
    """Fixed tables serve noise and near-noise, unless many short repeats show more to learn."""
    chunks = noise | near.chunks if near else noise
    if not chunks.any():
        return []
    quick, count = _lz_ans(data, chunks, progress, search=bool(near))
    size, pieces = size_of(quick.spans), [quick]
    if near and size / max(count, 1) < level.near_noise_gap:
        slow = [_lz_ans(data, noise, progress, search=True)[0]] if noise.any() else []
        slow.append(_mixed(data, near, NEAR_NOISE, level, progress))
        size, pieces = size - int(near.counts.sum()), min(pieces, slow, key=packed_size)
    progress(size)
    return pieces


def encode_mixed(data: Bytes, level: Level, progress: Progress) -> list[Piece]:
    """Pieces whose spans cover `data` exactly once. No payload is longer than its spans."""
    if len(data) < TINY:
        payload = mixing.encode(data, describe_tiny(data), progress) if len(data) else None
        return [_mixed_or_stored(data, [(0, len(data))], payload)]
    noise, groups = survey(data)
    chosen = _choose_for_each(data, groups, level)
    pieces = _noisy_pieces(data, noise, chosen.pop(NEAR_NOISE, None), level, progress)
    return pieces + spread(
        lambda choice: _mixed(data, chosen[choice], choice, level, progress),
        list(chosen),
        mixing_memory(level, len(data)),
        lambda choice: chosen[choice].chunks.sum(),
    )


@functools.lru_cache(256)
def _tables_memory(effort: MixingEffort, size_bits: int) -> int:
    size = (1 << size_bits) - 1
    return max(memory_needed(recipe_for(kind, effort), size) for kind in Content) - size


def mixing_memory(level: Level, size: int) -> int:
    """The most bytes that `encode_mixed` allocates for `size` bytes of data."""
    return _tables_memory(level.mixing, size.bit_length()) + 5 * size
