"""Where PyTorch runs, and on how many threads. The predictions depend on neither.

Its threads wait for each other thousands of times in a pass, so when another program takes one
core, fewer threads are many times faster. So their number is found by trial.
"""

import os
import re
import time
from collections import deque
from collections.abc import Generator, Iterator
from typing import TypeVar

import torch

from kraft.errors import ModelError

_LARGEST_KEPT_BYTES = 31 << 20

Step = TypeVar("Step")

_COMPARED = 2
"""A trial must beat so many of the latest steps, since one may have been slow by chance."""
_MARGIN = 1.4
"""Fewer threads must be so much faster to be kept. Less than that may be noise."""
_BACKOFF = 64
"""After a trial that lost some time, so many times as long passes before the next."""


def chosen_device(device: str | None) -> str:
    wanted = device or os.environ.get("KRAFT_DEVICE")
    if not wanted:
        return "cuda" if torch.cuda.is_available() else "cpu"
    cuda = re.fullmatch(r"cuda(?::(\d+))?", wanted)
    if wanted != "cpu" and not (cuda and int(cuda[1] or 0) < torch.cuda.device_count()):
        raise ModelError(f"PyTorch finds no device {wanted!r}; choose 'cpu' or a CUDA device")
    return wanted


def reuse_freed_memory() -> None:
    """Once glibc has seen a block this large freed, it keeps smaller ones for reuse.

    Otherwise each temporary tensor is mapped afresh, which can halve the speed.
    """
    torch.empty(_LARGEST_KEPT_BYTES, dtype=torch.uint8, device="cpu")


class Pace:
    """Now and then, tries half or twice as many threads for one step, and keeps what is faster."""

    def __init__(self, most: int) -> None:
        self.threads = self._most = self._kept = most
        self._latest: deque[float] = deque(maxlen=_COMPARED)
        self._wait, self._fewer = 0.0, False

    def record(self, seconds: float) -> None:
        """Note how long a step took with `threads`, and set them for the next."""
        if self.threads != self._kept:
            usual = min(self._latest)
            self._wait = _BACKOFF * max(seconds - usual, usual / 8)
            if seconds < usual * (_MARGIN if self.threads > self._kept else 1 / _MARGIN):
                self._kept, self._wait = self.threads, 0
                self._latest.clear()
            self.threads = self._kept
            return
        self._latest.append(seconds)
        self._wait -= seconds
        if self._wait <= 0 and len(self._latest) == _COMPARED:
            self._fewer = self._kept == self._most or (self._kept > 1 and not self._fewer)
            self.threads = -(-self._kept // 2) if self._fewer else min(2 * self._kept, self._most)


def paced(steps: Iterator[Step], most: int | None) -> Generator[Step, None, None]:
    """Take `steps` of equal work on at most `most` threads, and on no more than PyTorch has."""
    given = torch.get_num_threads()
    pace = Pace(min(most or given, given))
    try:
        while True:
            if pace.threads != torch.get_num_threads():
                torch.set_num_threads(pace.threads)
            started = time.perf_counter()
            if (step := next(steps, None)) is None:
                return
            pace.record(time.perf_counter() - started)
            yield step
    finally:
        torch.set_num_threads(given)
