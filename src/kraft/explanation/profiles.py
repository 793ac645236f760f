"""Gather the costs of a stream, a block at a time, in bounded memory."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.encoder.choice import count_bytes, is_text
from kraft.explanation.findings import Excerpt, MemberCost, Stretch, View
from kraft.formats.regions import Named
from kraft.models.costs import Bits
from kraft.models.piece import Bytes

MAX_CELLS = 1 << 24
EXCERPT_BYTES = 96_000
_STRETCHES, _SHORTEST_STRETCH = 320, 8
_WINDOWS, _MEMBER_WINDOWS = 4, 12
_BINARY_BYTES, _LONGEST_LINE = 768, 300


def _windows(size: int, members: list[Named]) -> list[Named]:
    """What is worth showing: the starts of the largest members, or else all, or a few places."""
    if len(members) > 1:
        places = sorted(sorted(members, key=lambda each: each.start - each.stop)[:_MEMBER_WINDOWS])
    else:
        start, stop, name = members[0] if members else (0, size, "")
        count = _WINDOWS if stop - start > EXCERPT_BYTES else 1
        edges = [start + (stop - start) * each // count for each in range(count + 1)]
        places = [Named(*span, name) for span in itertools.pairwise(edges)]
    most = EXCERPT_BYTES // len(places)
    return [each._replace(stop=min(each.stop, each.start + most)) for each in places]


class Profile:
    """The input, or the content of an unpacked piece. Only its first `shown` bytes are the user's.

    Attributes:
        costs: the bits for each `cell` bytes.
    """

    def __init__(self, name: str, data: Bytes, members: list[Named], shown: int) -> None:
        self.name, self.data, self.members, self._shown = name, data, members, shown
        self.cell = max(-(-len(data) // MAX_CELLS), 1)
        self.costs = np.zeros(-(-len(data) // self.cell), np.float32)
        count = min(-(-shown // _SHORTEST_STRETCH), _STRETCHES)
        self._edges = np.arange(count + 1) * shown // max(count, 1)
        self._models = [""] * count
        self._windows = [
            (each, np.full(each.stop - each.start, np.nan, np.float32))
            for each in _windows(shown, members)
        ]

    def add(
        self, position: int, bits: Bits, owners: NDArray[Any], models: list[tuple[str, bool]]
    ) -> None:
        """Take a block. `owners` indexes `models`: each a name, and whether its costs are exact."""
        stop = position + len(bits)
        starts = np.arange(-(position % self.cell), len(bits), self.cell).clip(0)
        cells = bits if self.cell == 1 else np.add.reduceat(bits, starts)
        self.costs[position // self.cell :][: len(cells)] += cells
        middles = (self._edges[:-1] + self._edges[1:]) // 2
        for index in np.flatnonzero((position <= middles) & (middles < stop)):
            self._models[index] = models[owners[middles[index] - position]][0]
        exact = np.array([each for _, each in models])
        for window, kept in self._windows:
            first, last = max(window.start, position), min(window.stop, stop)
            if first < last:
                own = slice(first - position, last - position)
                known = np.where(exact[owners[own]], bits[own], np.nan)
                kept[first - window.start : last - window.start] = known

    def bits_in(self, start: int, stop: int) -> float:
        """Within a cell, the cost is taken to be even."""
        if start >= stop:
            return 0.0
        (first, before), (last, within) = divmod(start, self.cell), divmod(stop - 1, self.cell)
        whole = float(self.costs[first : last + 1].sum(dtype=np.float64))
        last_width = min(self.cell, len(self.data) - last * self.cell)
        first_width = last_width if first == last else self.cell
        ahead = float(self.costs[first]) * before / first_width
        return whole - ahead - float(self.costs[last]) * (1 - (within + 1) / last_width)

    def _excerpt(self, window: Named, bits: Bits) -> Excerpt | None:
        data = self.data[window.start : window.stop]
        if 2 * np.isnan(bits).sum() >= len(bits):
            return None
        text = is_text(count_bytes(data))
        most = len(data) if text else _BINARY_BYTES
        skip = 0
        if text and window.start and window.start not in (each.start for each in self.members):
            skip = data[:-1][:_LONGEST_LINE].tobytes().find(b"\n") + 1
        part = slice(skip, most)
        return Excerpt(window.name, window.start + skip, data[part].tobytes(), bits[part], text)

    def view(self) -> View:
        spans = itertools.pairwise(self._edges.tolist())
        profile = [
            Stretch(*span, self.bits_in(*span), model)
            for span, model in zip(spans, self._models, strict=True)
        ]
        members = [
            MemberCost(name, start, stop - start, self.bits_in(start, stop))
            for start, stop, name in self.members
            if name
        ]
        excerpts = [found for each in self._windows if (found := self._excerpt(*each))]
        return View(self.name, self._shown, profile, members, excerpts)
