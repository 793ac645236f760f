"""Number the distinct strings of each group, in the order in which they first occur."""

from typing import NamedTuple

import numpy as np

from kraft.jit import Array, i64, inline, u64
from kraft.jit.lanes import load_word, select
from kraft.models.mixing.keys import scramble

_MOST_PROBES = 64
"""Past so many, a string counts as new, which costs bytes but keeps the time linear."""

STRING = np.dtype([("head", "u8"), *[(name, "i4") for name in ("start", "length", "group", "id")]])


class Strings(NamedTuple):
    table: Array
    """1 plus the index of a string, by linear probing."""
    strings: Array
    counts: Array
    """The distinct strings of each group, and last of all groups together."""


def new_strings(most: int, groups: int = 1) -> Strings:
    table = np.zeros(1 << (most + most // 3).bit_length(), np.int32)
    return Strings(table, np.empty(most, STRING), np.zeros(groups + 1, np.int64))


@inline
def _word(source: Array, start: int, length: int) -> int:
    """Up to eight bytes. Requires that eight can be read."""
    word = load_word(source, start)
    return u64(word & select(length >= 8, ~u64(0), (u64(1) << u64(8 * length & 63)) - u64(1)))


@inline
def hash_of(source: Array, start: int, length: int, seed: int) -> int:
    hashed = scramble(u64(seed) + u64(length << 32) ^ scramble(_word(source, start, length)))
    for done in range(8, length, 8):
        hashed = scramble(hashed + _word(source, start + done, length - done))
    return hashed


@inline
def _same_tail(source: Array, one: int, other: int, length: int) -> bool:
    for done in range(8, length, 8):
        if _word(source, one + done, length - done) != _word(source, other + done, length - done):
            return False
    return True


@inline
def intern(known: Strings, source: Array, start: int, length: int, group: int) -> int:
    """The id of a string within its group. Requires room for one more."""
    table, strings, counts = known
    head, place = _word(source, start, length), hash_of(source, start, length, group)
    for _ in range(_MOST_PROBES):
        place = place + u64(1) & u64(len(table) - 1)
        if not table[place]:
            table[place] = counts[-1] + 1
            break
        old = strings[u64(table[place] - 1)]
        alike = (old.head == head) & (old.length == length) & (old.group == group)
        if alike and _same_tail(source, start, i64(old.start), length):
            return i64(old.id)
    new = strings[counts[-1]]
    new.head, new.start, new.length, new.group, new.id = head, start, length, group, counts[group]
    counts[group] += 1
    counts[-1] += 1
    return i64(new.id)
