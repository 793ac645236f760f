"""Undo line wrapping, so that a language model reads prose as it was trained on it.

A model cannot count columns, so each line break costs it bits and tokens. In flowed text a run of
white space is one space or one line feed, and `layout.py` codes what each stood for.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.models.piece import Bytes

SPACE, LINE_FEED = b" ", b"\n"
MAX_FORMS, MAX_FORM_BYTES = 16, 63

_GAP = re.compile(rb"(?:\r\n|[ \n])+")
_SIMPLE_GAP = re.compile(rb"\r?\n| ")
_WORD = re.compile(rb"\S{0,40}")
_BROKEN_SENTENCE = re.compile(rb"[a-z\x80-\xff],? [\w\x80-\xff,]+\r?\n *[a-z\x80-\xff]+,? ")
_CONTINUATION = bytes(range(0x80, 0xC0))
_SAMPLE = 1 << 16
_LEAST_LINES, _LEAST_USES, _WIDEST = 8, 3, 250


class Flowed(NamedTuple):
    text: bytes
    forms: tuple[list[bytes], list[bytes]]
    """What a space may stand for, and what a line feed may."""
    choices: Bytes
    """For each space and line feed in the text, the number of its form."""

    def original_positions(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where these positions in the flowed text lie in the original."""
        text = np.frombuffer(self.text, np.uint8)
        gaps = np.flatnonzero((text == ord(SPACE)) | (text == ord(LINE_FEED)))
        spaces, breaks = self.forms
        growth = np.array([len(each) - 1 for each in spaces + breaks])
        grown = growth[self.choices + len(spaces) * (text[gaps] == ord(LINE_FEED))]
        moved: NDArray[np.int64] = np.append(0, np.cumsum(grown))
        return positions + moved[np.searchsorted(gaps, positions)]


def _columns(line: bytes) -> int:
    return len(line.translate(None, _CONTINUATION))


def _wrap_width(data: bytes) -> int | None:
    """The width at which `data` is wrapped, if many of its lines end in mid-sentence."""
    middle = max(len(data) - _SAMPLE, 0) // 2
    sample = data[middle : middle + _SAMPLE]
    widths = sorted(_columns(line) for line in sample.splitlines() if line.strip())
    if len(widths) < _LEAST_LINES or (width := widths[len(widths) * 9 // 10]) > _WIDEST:
        return None
    return width if len(_BROKEN_SENTENCE.findall(sample)) * 5 >= len(widths) else None


def _gaps(data: bytes, width: int | None) -> Iterator[tuple[bytes, bytes]]:
    """Each run of white space in turn, and what the model should read in its place."""
    if width is None:
        yield from ((gap[0], gap[0][-1:]) for gap in _SIMPLE_GAP.finditer(data))
        return
    line_start = 0
    for gap in _GAP.finditer(data):
        breaks, soft = gap[0].count(LINE_FEED), len(gap[0]) <= 2
        if breaks:
            word = _WORD.match(data, gap.end())
            assert word is not None
            reach = _columns(data[line_start : gap.start()] + word[0])
            soft = breaks == 1 and reach * 5 >= width * 4
            line_start = gap.start() + gap[0].rindex(LINE_FEED) + 1
        yield gap[0], SPACE if soft else LINE_FEED if breaks else gap[0]


def _simple_gaps(gap: bytes) -> list[tuple[bytes, bytes]]:
    return [(each, each[-1:]) for each in _SIMPLE_GAP.findall(gap)]


def _choose_forms(uses: Counter[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """The gaps that get a number: the common ones, and those from which the rest are built."""
    simple = {each for gap, _ in uses for each in _simple_gaps(gap)}
    common = [
        each
        for each, count in uses.most_common()
        if count >= _LEAST_USES and len(each[0]) <= MAX_FORM_BYTES and each not in simple
    ]
    chosen: list[tuple[bytes, bytes]] = []
    for reading in SPACE, LINE_FEED:
        chosen += [each for each in sorted(simple) + common if each[1] == reading][:MAX_FORMS]
    return sorted(chosen, key=lambda each: -uses[each])


def flow(data: bytes) -> Flowed:
    """Flow wrapped prose. Of other text, only the line ends become plain line feeds."""
    width = _wrap_width(data)
    chosen = _choose_forms(Counter(_gaps(data, width)))
    spaces, breaks = ([gap for gap, x in chosen if x == kind] for kind in (SPACE, LINE_FEED))
    numbers = {(gap, x): (spaces if x == SPACE else breaks).index(gap) for gap, x in chosen}
    text, choices, done = bytearray(), bytearray(), 0
    for gap in _gaps(data, width):
        start = data.index(gap[0], done)
        text += data[done:start]
        done = start + len(gap[0])
        for part in [gap] if gap in numbers else _simple_gaps(gap[0]):
            text += part[1]
            choices.append(numbers[part])
    forms = spaces or [SPACE], breaks or [LINE_FEED]
    return Flowed(bytes(text + data[done:]), forms, np.frombuffer(choices, np.uint8))
