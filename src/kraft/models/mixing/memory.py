"""What followed before: matches point into the history, and recalls keep a key's last bytes."""

import numpy as np

from kraft.jit import Array, Record, i64, inline, u64
from kraft.jit.lanes import leading_zeros, load_word, prefetch, select
from kraft.models.mixing.features import MATCH, RECALL
from kraft.models.mixing.journal import Journal, keep
from kraft.models.mixing.keys import KEY, hash_key, key_record
from kraft.models.mixing.recipe import MAX_MATCHES, MAX_RECALLS, Recipe

MARGIN = 32
"""Zeros on both sides of the history, so that looking back or ahead needs no test."""

POSITION_BITS = 27
NO_BYTE = 256
_LOST = 0xFFF
"""A match is dropped after twelve misses in a row."""

_MATCH = np.dtype(
    [
        ("key", KEY),
        *[(name, "u4") for name in ("shortest", "settled", "place", "entry")],
        *[(name, "u4") for name in ("pointer", "length", "misses", "expected", "confidence")],
    ],
    align=True,
)
MEMORY = np.dtype(
    [
        ("matches", _MATCH, MAX_MATCHES),
        ("recall_keys", KEY, MAX_RECALLS),
        ("recall_places", "u4", MAX_RECALLS),
        *[(name, "u8") for name in ("match_shift", "recall_shift")],
        *[(name, "u4") for name in ("match_count", "recall_count")],
    ],
    align=True,
)

_LENGTH_STEPS = [1, 2, 3, 5, 6, 7, 8, 10, 12, 16, 20, 24, 32, 64, 255]
_LENGTH_LEVEL = np.searchsorted(_LENGTH_STEPS, np.arange(256), side="right").astype(np.uint8)
_MISS_LEVEL = np.array([min(each.bit_count(), 3) for each in range(256)], np.uint8)


def configure(memory: Record, recipe: Recipe) -> None:
    memory["match_count"], memory["recall_count"] = len(recipe.matches), len(recipe.recalls)
    memory["match_shift"], memory["recall_shift"] = 64 - recipe.match_bits, 64 - recipe.recall_bits
    memory["matches"]["expected"] = NO_BYTE
    for record, match in zip(memory["matches"], recipe.matches, strict=False):
        record["key"] = key_record(match.key)
        record["shortest"], record["settled"] = match.shortest, match.settled
    for index, key in enumerate(recipe.recalls):
        memory["recall_keys"][index] = key_record(key)


@inline
def _common_length(history: Array, first: int, second: int) -> int:
    """How many bytes agree before two positions, up to `MARGIN`."""
    for length in range(0, MARGIN, 8):
        difference = load_word(history, first - length - 8) ^ load_word(
            history, second - length - 8
        )
        if difference:
            return length + (i64(leading_zeros(difference)) >> 3)
    return MARGIN


@inline
def _point(match: Record, history: Array, pointer: int, length: int, misses: int) -> None:
    confidence = _LENGTH_LEVEL[u64(length)] * 4 + _MISS_LEVEL[u64(misses & 255 | misses >> 8)]
    match.pointer, match.length, match.misses = pointer, length, misses
    match.expected = select(pointer > 0, i64(history[u64(pointer)]), NO_BYTE)
    match.confidence = select(pointer > 0, confidence, 0)


@inline
def _advance(match: Record, history: Array, byte: int) -> None:
    """Step a match past `byte`, through misses too."""
    right, pointer = i64(match.expected) == byte, i64(match.pointer)
    misses = (i64(match.misses) << 1 | (not right)) & 0xFFFF
    alive = (pointer > 0) & (misses & _LOST != _LOST)
    length = select(right, min(i64(match.length) + 1, 255), 0)
    _point(match, history, select(alive, pointer + 1, 0), length, misses)


@inline
def follow_matches(
    memory: Record,
    f: Array,
    history: Array,
    seen: Array,
    position: int,
    byte: int,
    journal: Journal | None,
) -> None:
    """Advance each match and find its entry. MATCH gets 16 bits of each: guess, confidence."""
    summary = 0
    for index in range(i64(memory.match_count)):
        match = memory.matches[index]
        keep(journal, seen, match.place)
        seen[match.place] = match.entry
        hashed = hash_key(match.key, f, index)
        match.place = hashed >> memory.match_shift
        prefetch(seen, match.place)
        match.entry = position | (i64(hashed) & 31) << POSITION_BITS
        _advance(match, history, byte)
        summary |= (i64(match.expected) & 255 | i64(match.confidence) << 8) << 16 * index
    f[MATCH] = summary


@inline
def seek_matches(memory: Record, history: Array, seen: Array, position: int) -> None:
    """Move each match that has not settled to its candidate, if that fits better."""
    for index in range(i64(memory.match_count)):
        match = memory.matches[index]
        length, pointer = i64(match.length), i64(match.pointer)
        # An entry under another hash keeps a high bit, and so lies past every position.
        candidate = i64(seen[match.place]) ^ i64(match.entry) ^ position
        fresh = (candidate > 0) & (candidate < position) & (candidate != pointer)
        if fresh & (length < match.settled):
            common = _common_length(history, candidate, position)
            if common >= match.shortest and (common > length or pointer == 0):
                _point(match, history, candidate, common, 0)


@inline
def follow_recalls(
    memory: Record, f: Array, recalled: Array, byte: int, journal: Journal | None
) -> None:
    """Each RECALL gets the 4 bytes that last followed its key, then its record of being right."""
    for index in range(i64(memory.recall_count)):
        before = f[RECALL + index]
        keep(journal, recalled, memory.recall_places[index])
        recalled[memory.recall_places[index]] = before << 8 | byte
        place = hash_key(memory.recall_keys[index], f, index) >> memory.recall_shift
        memory.recall_places[index] = place
        f[RECALL + index] = (
            i64(recalled[place]) | (before >> 32 << 1 | (before & 255 == byte)) << 32
        )
