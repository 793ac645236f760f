"""Decide whether a frame depends on its base. One that saves under 1% is left out."""

from kraft.encoder.blocks import Forms
from kraft.encoder.embedding import HELD_BYTES

_WORTH = 100
"""The base must save one byte in so many."""


def _length(forms: Forms) -> int:
    return min(each.body_length for each in forms)


class BaseJudge:
    """Holds blocks back, with the base and without, until it is clear that the base pays.

    The end of a stream cannot be awaited in bounded memory. So the base is accepted once it has
    saved 1% of the frame so far and of `HELD_BYTES`. When that much is waiting, it goes out without
    the base, and a later part of the stream may still earn its place.
    """

    def __init__(self) -> None:
        self.accepted = False
        self._held: list[tuple[Forms, Forms]] = []
        self._held_bytes = self._total = self._gain = 0

    def take(self, delta: Forms, alone: Forms | None) -> list[Forms]:
        """The blocks that can be written now. Without `alone`, the base is known to pay."""
        if self.accepted or alone is None:
            self.accepted = True
            return [delta]
        better = min(alone, delta, key=_length)
        self._held.append((better, alone))
        self._total += _length(alone)
        self._gain += _length(alone) - _length(better)
        self._held_bytes += _length(alone) + _length(better)
        if self._gain * _WORTH >= max(self._total, HELD_BYTES):
            return self._release(accept=True)
        if self._held[0][0] is self._held[0][1] or self._held_bytes > HELD_BYTES:
            return self._release(accept=False)
        return []

    def flush(self) -> list[Forms]:
        """Decide at the end of the frame, and give up the blocks that were held."""
        gain = sum(_length(alone) - _length(better) for better, alone in self._held)
        return self._release(accept=gain * _WORTH >= self._total)

    def _release(self, *, accept: bool) -> list[Forms]:
        blocks = [better if accept else alone for better, alone in self._held]
        self.accepted, self._held, self._held_bytes = self.accepted or accept, [], 0
        return blocks
