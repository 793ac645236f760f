"""Whole streams: inflate one, describe it by a record, and rebuild it from content and record."""

import dataclasses
import functools
import math
import threading
import zlib
from collections.abc import Iterator

import numpy as np

from kraft.errors import CorruptError
from kraft.models.piece import Bytes, Progress, no_progress
from kraft.support.wire import Fields
from kraft.transforms.deflate import matcher
from kraft.transforms.deflate.blocks import BLOCK, LITERAL, SLACK, STORED, transfer
from kraft.transforms.deflate.record import RECORDER, code_block, restart
from kraft.transforms.deflate.settings import OPTIMAL, UNSEEN, WINDOW, ZLIB, ZLIB_NG, Settings

_SMALLEST_WINDOW = 512
_NEVER = 1 << 62
_TRIAL_BYTES, _TRIAL_MISSES = 1 << 17, 64
_POOR_FIT = 16
"""Settings that miss one match in this many are not the encoder's."""


def _most_blocks(size: int) -> int:
    """Each block has a fixed cost in time, so the format allows `size` bytes only so many."""
    return 64 + size // 32


def _padded(data: Bytes, margin: int) -> Bytes:
    padded = np.zeros(len(data) + margin, np.uint8)
    padded[: len(data)] = data
    return padded


class _Workspace(threading.local):
    """Each thread keeps its tables, since clearing them would take longer than a small stream."""

    def __init__(self) -> None:
        self.states, self.blocks = np.zeros(1, RECORDER), np.zeros(1, BLOCK)
        self.settings = self.states.view(np.int64)[: len(dataclasses.fields(Settings))]
        self.misses = self.states["misses"]
        self.block = self.blocks[0]
        self.cursors = self.blocks.view(np.uint8)[: BLOCK.fields["lengths"][1]]  # type: ignore[index]


_WORKSPACE = _Workspace()


class _Walk:
    """The arrays for passes over the blocks of a stream. A thread makes one pass at a time."""

    def __init__(self, stream: Bytes, content: Bytes, size: int | None = None) -> None:
        content.setflags(write=False)
        self.stream, self.content = stream, content
        self.size = size or len(content) - matcher.MARGIN
        self.tokens = np.empty(self.size + 1, np.uint32)
        self.blocks, self.block = _WORKSPACE.blocks, _WORKSPACE.block

    def __iter__(self) -> Iterator[None]:
        """Start again, and yield before each block. Stop after the final one, or after too many."""
        _WORKSPACE.cursors.fill(0)
        for _ in range(_most_blocks(self.size)):
            yield
            if self.block["final"] or self.block["bit"] > 8 * len(self.stream):
                return
            self.block["start"] = self.block["stop"]

    def transfer(self, reading: bool) -> None:
        transfer(self.blocks, self.stream, self.tokens, self.content, reading)

    def restart(self, settings: Settings, decoding: bool) -> None:
        restart(_WORKSPACE.states, self.size, decoding)
        _WORKSPACE.settings[:] = settings.values

    def code(self, buffer: Bytes, most_misses: int = _NEVER) -> int:
        states = _WORKSPACE.states
        return code_block(states, buffer, self.blocks, self.tokens, self.content, most_misses)

    @property
    def misses(self) -> int:
        return int(_WORKSPACE.misses[0])


@functools.lru_cache
def _candidates(shortest: int, only_runs: bool, block_tokens: int, window: int) -> list[Settings]:
    """The settings that could have produced such a stream, the most common first."""
    # zlib's memory level sets the size of its blocks and of its hash table. gzip's are fixed.
    hash_bits = {15, min(max(block_tokens.bit_length() + 1, 8), 16)}
    levels = (6, 9, 1, 7, 8, 5, 4, 3, 2)
    found = [
        dataclasses.replace(ZLIB[n - 1], hash_bits=b) for n in levels for b in sorted(hash_bits)
    ]
    found[4:4] = [ZLIB_NG[5]]
    found += [ZLIB_NG[n - 1] for n in levels[1:]]
    if shortest >= 6:
        found[:0] = [dataclasses.replace(each, shortest=6) for each in found if each.lazy]
    if only_runs:
        found.insert(0, Settings(chain=1, reach=1))
    return [
        dataclasses.replace(each, block_tokens=block_tokens, reach=min(each.reach, window - UNSEEN))
        for each in found
        if each.shortest <= shortest
    ]


def _trial(walk: _Walk, settings: Settings, most_misses: int) -> tuple[int, int]:
    """The misses at the start of the stream, up to `most_misses`, and how far they let it go."""
    walk.restart(settings, False)
    nowhere = np.empty(0, np.uint8)
    for _ in walk:
        walk.transfer(reading=True)
        walk.code(nowhere, most_misses)
        if walk.misses >= most_misses or walk.block["stop"] >= _TRIAL_BYTES:
            break
    return walk.misses, int(walk.block["stop"])


def _guess_settings(walk: _Walk, window: int) -> Settings:
    """The settings that best predict the start of the stream."""
    sample, block_tokens = [np.empty(0, np.uint32)], 0
    for _ in walk:
        walk.transfer(reading=True)
        if walk.block["kind"] != STORED:
            sample.append(walk.tokens[: walk.block["count"]].copy())
            block_tokens = max(block_tokens, len(sample[-1]))
        if walk.block["stop"] >= _TRIAL_BYTES:
            break
    if len(sample) <= 2 and walk.block["final"]:
        block_tokens = 32767 if block_tokens > 16383 else 16383
    tokens = np.concatenate(sample)
    best, fewest, farthest = OPTIMAL, _TRIAL_MISSES, 0
    if not len(matches := tokens[tokens != LITERAL]):
        return Settings(block_tokens=block_tokens)
    shortest, only_runs = min(int(matches.min()) >> 16, 6), int((matches & 0xFFFF).max()) == 1
    for settings in _candidates(shortest, only_runs, block_tokens, window):
        misses, reached = _trial(walk, settings, min(fewest + 1, _TRIAL_MISSES))
        if (misses, -reached) < (fewest, -farthest):
            best, fewest, farthest = settings, misses, reached
        if not fewest:
            return best
    tried = np.count_nonzero(tokens[np.cumsum(tokens >> 16) <= farthest] != LITERAL)
    poor = fewest > 8 and fewest * _POOR_FIT > tried
    return dataclasses.replace(OPTIMAL, block_tokens=block_tokens) if poor else best


def inflate(stream: Bytes, most: int) -> tuple[Bytes, int] | None:
    """The content of the stream that `stream` starts with, and that stream's length.

    None if it is damaged or cut short, or if it holds more than `most` bytes.
    """
    inflater = zlib.decompressobj(-15)
    try:
        content = inflater.decompress(stream.data, most + 1)
    except zlib.error:
        return None
    if not inflater.eof or len(content) > most:
        return None
    return np.frombuffer(content, np.uint8), len(stream) - len(inflater.unused_data)


def whole_blocks(window: Bytes, enough: int) -> tuple[int, bool]:
    """How many bytes of `window` are whole blocks, with about `enough` content at most.

    Also whether more blocks follow. The length is zero if no block ends on a byte boundary.
    """
    walk = _Walk(_padded(window, SLACK), np.zeros(matcher.MARGIN, np.uint8), len(window))
    walk.block["lookup"], length = 0, 0  # A damaged block may read entries that it has not set.
    for _ in walk:
        walk.transfer(reading=True)
        bits = int(walk.block["bit"])
        if bits > 8 * len(window) or walk.block["count"] == len(walk.tokens):
            break
        if walk.block["final"]:
            return bits // 8, False
        if bits % 8 == 0:
            length = bits // 8
            if walk.block["stop"] >= enough:
                break
    return length, True


def _record(walk: _Walk, settings: Settings, most_misses: int, progress: Progress) -> bytes | None:
    walk.restart(settings, False)
    buffer, length = np.zeros(len(walk.stream) + 48, np.uint8), 0
    for _ in walk:
        walk.transfer(reading=True)
        length = walk.code(buffer, most_misses)
        if walk.misses >= most_misses:
            return None
        progress(0)
    if not walk.block["final"] or length > len(buffer):
        return None
    return settings.to_bytes() + buffer[:length].tobytes().rstrip(b"\0")


class Describer:
    """Makes the records of streams. The settings that fitted the last one are tried first."""

    def __init__(self) -> None:
        self._settings, self._miss_rate = ZLIB[5], 0.0

    def record(
        self, stream: Bytes, content: Bytes, window: int, progress: Progress
    ) -> bytes | None:
        """As `describe`, but the caller must verify it."""
        walk = _Walk(_padded(stream, SLACK), _padded(content, matcher.MARGIN))
        if walk.size < _TRIAL_BYTES:
            most_misses = 1 + math.ceil(1.5 * self._miss_rate * walk.size)
            if record := _record(walk, self._settings, most_misses, progress):
                return record
        self._settings = _guess_settings(walk, max(window, _SMALLEST_WINDOW))
        record = _record(walk, self._settings, _NEVER, progress)
        # Only where no settings fit does a miss give no reason to look for better ones.
        self._miss_rate = self._settings.weighs * walk.misses / max(walk.size, 1)
        return record


def describe(
    stream: Bytes, content: Bytes, window: int = WINDOW, progress: Progress = no_progress
) -> bytes | None:
    """The record that `rebuild` turns into `stream`, or None if there is no shorter one.

    Requires what `inflate` found. `progress` is only given the chance to cancel.
    """
    if (record := Describer().record(stream, content, window, progress)) is None:
        return None
    try:
        rebuilt = rebuild(content, memoryview(record), len(stream), progress)
    except CorruptError:
        return None
    return record if np.array_equal(rebuilt, stream) else None


def rebuild(
    content: Bytes, record: memoryview, most: int, progress: Progress = no_progress
) -> Bytes:
    """The stream, of at most `most` bytes, that `content` and `record` stand for."""
    fields = Fields(record)
    walk = _Walk(np.empty(most + SLACK, np.uint8), _padded(content, matcher.MARGIN))
    walk.restart(Settings.read(fields), True)
    buffer = np.frombuffer(bytearray(fields.rest()), np.uint8)
    for _ in walk:
        walk.code(buffer)
        walk.transfer(reading=False)
        progress(0)
    if not walk.block["final"] or walk.block["bit"] > 8 * most:
        raise CorruptError("a deflate stream is longer than its place")
    return walk.stream[: walk.block["bit"] // 8]
