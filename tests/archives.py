"""Seeded data, and the means to take archives apart and to forge them."""

import random
from unittest import mock

import numpy as np

import kraft
from kraft.container.blocks import StoredBlock
from kraft.container.frames import read_records
from kraft.container.records import Head, Kind, checksum, seal
from kraft.container.resources import Resources
from kraft.container.transport import MemoryInput
from kraft.encoder.levels import LEVELS
from kraft.support.wire import varints

BLOCK = 1 << 14
"""The size of a block under the `small_blocks` fixture, whose window is four blocks."""


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def prose(size, seed=0):
    draw = random.Random(seed)
    words = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(1, 8))) for _ in range(300)]
    words += ["\n"] * 20
    return " ".join(draw.choices(words, k=size // 2 + 1)).encode()[:size]


def as_array(data):
    return np.frombuffer(data, np.uint8)


def size_of(data, level=6):
    """The size of an archive that is shown to restore `data`."""
    blob = kraft.compress(data, level)
    assert kraft.decompress(blob) == data
    return len(blob)


def records_of(blob):
    """The stored bytes of each record."""
    records = read_records(MemoryInput(blob).read)
    return [b"".join(seal(record.head, [record.body])) for record in records]


def flipped(blob, index, bit=0):
    return blob[:index] + bytes([blob[index] ^ 1 << bit]) + blob[index + 1 :]


def forged(data, rest, size=None, kind=Kind.ONLY_BLOCK):
    """A block with valid checks for `data`, whose body has `rest` after the content check."""
    body = checksum(data) + rest
    return b"".join(
        seal(Head(kind, b"", 0, len(data) if size is None else size, len(body)), [body])
    )


def attribute(kind, value):
    return varints(kind, len(value)) + value


def forged_with_matches(data, literals, table, count=1):
    """A block of stored `literals` and a stored table of `count` matches."""
    matches = checksum(literals) + varints(len(literals), count, len(table), 1, 0) + table
    return forged(data, varints(3, 1) + attribute(2, matches) + varints(0) + literals)


def pieces_of(blob):
    """The pieces of every block."""
    records = [each for each in read_records(MemoryInput(blob).read) if each.head.size]
    return [piece for each in records for piece in StoredBlock(each, Resources()).pieces]


def families(blob):
    return {piece.codec for piece in pieces_of(blob)}


def blocks_of(size, window):
    """A context in which every level has this block size and window."""
    changed = {n: level._replace(block_size=size, window=window) for n, level in LEVELS.items()}
    return mock.patch.dict(LEVELS, changed)
