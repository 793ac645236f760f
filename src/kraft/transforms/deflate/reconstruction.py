"""Whole streams: inflate one, describe it by a record, and rebuild it from content and record."""

import dataclasses
import functools
import math
import threading
import zlib
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError
from kraft.models.piece import Bytes, Progress, no_progress
from kraft.support.wire import Fields
from kraft.transforms.deflate import matcher
from kraft.transforms.deflate.blocks import BLOCK, LITERAL, SLACK, STORED, read_block
from kraft.transforms.deflate.record import (
    BYTES_PER_BLOCK,
    FAILED,
    PAUSED,
    RECORDER,
    SLICE,
    SPARE_BLOCKS,
    code_blocks,
)
from kraft.transforms.deflate.settings import OPTIMAL, UNSEEN, WINDOW, ZLIB, ZLIB_NG, Settings

Buffer = bytes | memoryview

_SMALLEST_WINDOW = 512
_NEVER = 1 << 62
_TRIAL_BYTES, _TRIAL_MISSES = SLICE, 64
"""Settings are tried up to the first pause, or so many misses."""
_POOR_FIT = 16
"""Settings that miss one match in this many are not the encoder's."""
_SLACK, _MARGIN = bytes(SLACK), bytes(matcher.MARGIN)


class _Workspace(threading.local):
    """Each thread keeps its tables, since clearing them would take longer than a small stream."""

    def __init__(self) -> None:
        self.states, self.blocks = np.zeros(1, RECORDER), np.zeros(1, BLOCK)
        self._settings: Settings | None = None

    def set_up(self, settings: Settings) -> NDArray[np.void]:
        if settings is not self._settings:
            self._settings = None  # In case of an interrupt.
            self.states.view(np.int64)[: len(settings.values)] = settings.values
            self._settings = settings
        return self.states


_WORKSPACE = _Workspace()


class _Walk:
    """The arrays for passes over the blocks of a stream. A thread makes one pass at a time."""

    def __init__(self, stream: Bytes, content: Buffer, size: int) -> None:
        self.stream, self.size = stream, size
        self.content = np.frombuffer(b"".join([content, _MARGIN]), np.uint8)
        self.tokens = np.empty(size + 1, np.uint32)

    @classmethod
    def reading(cls, stream: Buffer, content: Buffer, size: int) -> Self:
        return cls(np.frombuffer(bytearray().join([stream, _SLACK]), np.uint8), content, size)

    def blocks(self) -> Iterator[np.void]:
        """Read each into `tokens`. Stop after the final one, or after too many."""
        block = (blocks := _WORKSPACE.blocks)[0]
        block["bit"] = block["stop"] = 0
        for _ in range(SPARE_BLOCKS + self.size // BYTES_PER_BLOCK):
            block["start"] = block["stop"]
            read_block(blocks, self.stream, self.tokens, self.content)
            yield block
            if block["final"] or block["bit"] > 8 * len(self.stream):
                return

    def code(
        self,
        settings: Settings,
        buffer: Bytes,
        decoding: bool,
        most_misses: int,
        progress: Progress | None,
    ) -> int:
        """What `code_blocks` ends with. Without `progress`, its first pause ends it."""
        given = _WORKSPACE.set_up(settings), buffer, self.stream, self.tokens, self.content
        result = code_blocks(*given, decoding, most_misses, False)
        while result == PAUSED and progress:
            progress(0)
            result = code_blocks(*given, decoding, most_misses, True)
        return result


def _outcome() -> tuple[int, int]:
    """The misses of the last pass, and how far through the content it got."""
    state = _WORKSPACE.states[0]
    return int(state["misses"]), int(state["block"]["stop"])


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


def _guess_settings(walk: _Walk, window: int) -> Settings:
    """The settings that best predict the start of the stream."""
    sample, block_tokens = [np.empty(0, np.uint32)], 0
    for block in walk.blocks():
        if block["kind"] != STORED:
            sample.append(walk.tokens[: block["count"]].copy())
            block_tokens = max(block_tokens, len(sample[-1]))
        if block["stop"] >= _TRIAL_BYTES:
            break
    if len(sample) <= 2 and block["final"]:
        block_tokens = 32767 if block_tokens > 16383 else 16383
    tokens = np.concatenate(sample)
    best, fewest, farthest = OPTIMAL, _TRIAL_MISSES, 0
    if not len(matches := tokens[tokens != LITERAL]):
        return Settings(block_tokens=block_tokens)
    shortest, only_runs = min(int(matches.min()) >> 16, 6), int((matches & 0xFFFF).max()) == 1
    for settings in _candidates(shortest, only_runs, block_tokens, window):
        walk.code(settings, np.empty(0, np.uint8), False, min(fewest + 1, _TRIAL_MISSES), None)
        misses, reached = _outcome()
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
    walk, length = _Walk.reading(window.data, b"", len(window)), 0
    _WORKSPACE.blocks["lookup"] = 0  # A damaged block may read entries that it has not set.
    for block in walk.blocks():
        if (bits := int(block["bit"])) > 8 * len(window) or block["count"] == len(walk.tokens):
            break
        if block["final"]:
            return bits // 8, False
        if bits % 8 == 0:
            length = bits // 8
            if block["stop"] >= enough:
                break
    return length, True


def _record(walk: _Walk, settings: Settings, most_misses: int, progress: Progress) -> bytes | None:
    buffer = np.zeros(len(walk.stream) + 48, np.uint8)
    length = walk.code(settings, buffer, False, most_misses, progress)
    if length == FAILED or length > len(buffer):
        return None
    return settings.stored + buffer.data[:length].tobytes().rstrip(b"\0")


class Describer:
    """Makes the records of streams. The settings that fitted the last one are tried first."""

    def __init__(self) -> None:
        self._settings, self._miss_rate = ZLIB[5], 0.0

    def record(
        self, stream: Bytes, content: Bytes, window: int, progress: Progress
    ) -> bytes | None:
        """As `describe`, but the caller must verify it."""
        walk = _Walk.reading(stream.data, content.data, len(content))
        if walk.size < _TRIAL_BYTES:
            most_misses = 1 + math.ceil(1.5 * self._miss_rate * walk.size)
            if record := _record(walk, self._settings, most_misses, progress):
                return record
        self._settings = _guess_settings(walk, max(window, _SMALLEST_WINDOW))
        record = _record(walk, self._settings, _NEVER, progress)
        # Only where no settings fit does a miss give no reason to look for better ones.
        self._miss_rate = self._settings.weighs * _outcome()[0] / max(walk.size, 1)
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
    settings = Settings.read(fields)
    walk = _Walk(np.empty(most + SLACK, np.uint8), content.data, len(content))
    buffer = np.frombuffer(bytearray(fields.rest()), np.uint8)
    if (length := walk.code(settings, buffer, True, _NEVER, progress)) == FAILED:
        raise CorruptError("a deflate stream is longer than its place")
    return walk.stream[:length]
