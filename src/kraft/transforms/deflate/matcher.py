"""The matcher: which token an encoder with given settings would choose at each position.

Positions that share a hash form a chain, nearest first. `links` holds the distance to the next.
A second set of chains, by a hash of six bytes, finds the same long matches in fewer steps. It is
no part of the format: `ordinals` tell how far along the first chain each of its finds lies.
"""

import dataclasses

import numpy as np

from kraft.jit import Array, Record, i64, inline, u32, u64
from kraft.jit.lanes import leading_zeros, load_word
from kraft.jit.moves import swap_bytes
from kraft.transforms.deflate.blocks import LITERAL
from kraft.transforms.deflate.settings import LONGEST, WINDOW, Settings

MARGIN = LONGEST + 16
"""Zeros after the content, so that comparisons can run past its end."""

MAX_HOPS = 4096
_RING = _NO_LINK = 0xFFFF
_LONG = 6
_LONG_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15 << 64 - 8 * _LONG & 2**64 - 1)

MATCHER = np.dtype(
    [
        *[(each.name, "i8") for each in dataclasses.fields(Settings)],
        *[
            (name, "i8")
            for name in ("size", "origin", "ahead_position", "ahead", "cursor", "found")
        ],
        *[(name, "u4", 1 << 16) for name in ("heads", "long_heads")],
        *[(name, "u2", _RING + 1) for name in ("links", "long_links", "ordinals")],
    ],
    align=True,
)


@inline
def restart(matcher: Record, size: int) -> None:
    """Forget the last content, in a time that suits a small one, and expect `size` bytes.

    Heads count from `origin`, which moves on so far that all earlier ones lie out of reach.
    """
    matcher.origin += matcher.size + MARGIN + _NO_LINK
    if matcher.origin + size + MARGIN >= 1 << 32:
        matcher.heads[:], matcher.long_heads[:], matcher.origin = 0, 0, _NO_LINK
    matcher.ordinals[: size + MARGIN] = 0
    matcher.size, matcher.ahead_position = size, -1
    matcher.ahead = matcher.cursor = matcher.found = 0


@inline
def _link(heads: Array, links: Array, hashed: int, position: int, origin: int) -> int:
    link = min(origin + position - heads[u64(hashed)], _NO_LINK)
    links[u64(position & _RING)], heads[u64(hashed)] = link, origin + position
    return link


@inline
def index_through(matcher: Record, content: Array, last: int) -> None:
    """Put the positions from the cursor to `last` on their chains."""
    bits, multiplier, origin = matcher.hash_bits, matcher.multiplier, matcher.origin
    shift, mask = (bits + 2) // 3, (1 << 8 * matcher.hash_bytes) - 1
    for position in range(matcher.cursor, last + 1):
        word = i64(load_word(content, position)) & mask
        if multiplier:
            hashed = (word * multiplier & 0xFFFFFFFF) >> 32 - bits
        else:
            hashed = (word << 2 * shift ^ word >> 8 << shift ^ word >> 16) & (1 << bits) - 1
        link = _link(matcher.heads, matcher.links, hashed, position, origin)
        matcher.ordinals[u64(position & _RING)] = matcher.ordinals[u64(position - link & _RING)] + 1
        long_hash = load_word(content, position) * u64(_LONG_MULTIPLIER) >> u64(48)
        _link(matcher.long_heads, matcher.long_links, long_hash, position, origin)
    matcher.cursor = max(matcher.cursor, last + 1)


@inline
def pass_over(matcher: Record, position: int, length: int) -> None:
    """Leave the inside of a long match off the chains, as hurried encoders do."""
    if length > matcher.indexed:
        resume = position + length - matcher.tail
        for skipped in range(matcher.cursor, resume):
            place = u64(skipped & _RING)
            matcher.links[place] = matcher.long_links[place] = _NO_LINK
        matcher.cursor = max(matcher.cursor, resume)


@inline
def _common(content: Array, first: int, second: int, most: int) -> int:
    for length in range(0, most, 8):
        difference = load_word(content, first + length) ^ load_word(content, second + length)
        if difference:
            return min(length + (i64(leading_zeros(swap_bytes(difference))) >> 3), most)
    return most


@inline
def _walk(
    matcher: Record, content: Array, links: Array, position: int, beat: int, hops: int, enough: int
) -> int:
    """The nearest of the longest matches over `beat` bytes along `links`, or a literal."""
    most, best, candidate = min(LONGEST, matcher.size - position), LITERAL, position
    start, ordinal = load_word(content, position), matcher.ordinals[u64(position & _RING)]
    barrier, own = max(position - matcher.reach, 1), (1 << 8 * matcher.hash_bytes) - 1
    while beat < most:
        candidate -= links[u64(candidate & _RING)]
        if candidate < barrier:
            break
        # Only a candidate that starts alike is sure to be on the first chain.
        alike = not i64(load_word(content, candidate) ^ start) & own
        depth = i64(ordinal) - matcher.ordinals[u64(candidate & _RING)] & _RING
        if (depth > hops) & (alike | (beat < _LONG - 1)):
            break
        # A longer match agrees in the byte after the best so far, and in those before it.
        back = max(beat - 3, 0)
        ends = load_word(content, candidate + back) ^ load_word(content, position + back)
        if not u32(ends << u64(8 * (beat == 2))):
            length = _common(content, candidate, position, most)
            if length > beat and (depth == 1 or position - candidate < matcher.reach):
                beat, best = length, length << 16 | position - candidate
                if length >= enough:
                    break
    return best


@inline
def _search(matcher: Record, content: Array, position: int, beat: int) -> int:
    """The match that the encoder would find to beat one of `beat` bytes, or a literal."""
    index_through(matcher, content, position)
    hops = matcher.chain >> 2 if beat >= matcher.good else matcher.chain
    best = _walk(
        matcher, content, matcher.long_links, position, max(beat, _LONG - 1), hops, matcher.nice
    )
    if best == LITERAL and max(beat + 1, matcher.shortest) < _LONG:
        best = _walk(matcher, content, matcher.links, position, max(beat, 2), hops, _LONG - 1)
    length = best >> 16
    too_far = length == 3 and best & 0xFFFF > matcher.far
    return LITERAL if length < matcher.shortest or too_far else best


@inline
def _reclaimed(matcher: Record, content: Array, position: int, token: int, most: int) -> int:
    """How far the match at `position` extends backwards, up to `most`."""
    source = position - (token & 0xFFFF)
    most = min(most, matcher.reclaim - (token >> 16), source - 1)
    back = 0
    while back < most and content[u64(source - back - 1)] == content[u64(position - back - 1)]:
        back += 1
    return back


@inline
def predict(matcher: Record, content: Array, position: int) -> int:
    """The token expected at `position`. `found` gets the match there, even if it is put off."""
    token = matcher.ahead if matcher.ahead_position == position else 0
    while True:
        # One call serves the search here and the look ahead, which keeps the kernel small.
        length, place, beat = token >> 16, position, 0
        matcher.found = token
        if token == LITERAL or (length >= matcher.lazy and token and not matcher.reclaim):
            return token
        if token and matcher.reclaim:
            index_through(matcher, content, position)
            pass_over(matcher, position, length)
            place += length
        elif token:
            place, beat = position + 1, length
        match = _search(matcher, content, place, beat)
        if not token:
            token = match
        elif not matcher.reclaim:
            if match == LITERAL:
                return token
            matcher.ahead, matcher.ahead_position = match, place
            return LITERAL
        else:
            back = _reclaimed(matcher, content, place, match, length * (match != LITERAL))
            back *= back >= length - 1
            matcher.ahead, matcher.ahead_position = match + (back << 16), place - back
            if back < length:
                return LITERAL if back else token
            token = matcher.ahead


@inline
def rank_source(
    matcher: Record, content: Array, position: int, length: int, distance: int, rank: int
) -> tuple[int, int]:
    """Among the chain's matches of `length`, find the one with this distance or with this rank.

    Return both, or a distance of zero if there is none.
    """
    candidate, passed = position, 0
    for _ in range(MAX_HOPS):
        candidate -= matcher.links[u64(candidate & _RING)]
        if candidate < max(position - WINDOW, 0):
            break
        if _common(content, candidate, position, length) == length:
            if passed == rank or position - candidate == distance:
                return position - candidate, passed
            passed += 1
    return 0, 0
