"""All that the command says on standard error: messages, and a progress bar on a terminal."""

import contextlib
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kraft.support.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BEFORE_A_BAR = 1.0


@dataclass
class _Task:
    name: str
    total: int | None
    in_bytes: bool
    done: float = 0
    started: float = field(default_factory=time.monotonic)


class Display:
    """Any thread may report; the main thread draws. `status` is the exit status so far."""

    def __init__(
        self, verbosity: int, *, data_on_terminal: bool = False, command: str = "kraft"
    ) -> None:
        self._command = command
        self.status = 0
        self._verbosity = verbosity
        self._draws = verbosity >= 0 and os.isatty(2) and not data_on_terminal
        self._lock = threading.Lock()
        self._task: _Task | None = None
        self._bar: Progress | None = None

    def error(self, message: str) -> None:
        self.status = 1
        self._say(message, -1)

    def warning(self, message: str) -> None:
        self.status = self.status or 2
        self._say(message, 0)

    def notice(self, message: str) -> None:
        self._say(message, 0)

    def detail(self, message: str) -> None:
        self._say(message, 1)

    def announce_compiling(self) -> None:
        """Explain the wait, once, when a kernel is not in the cache."""
        logger = logging.getLogger("kraft.jit")

        def announce(_: logging.LogRecord) -> bool:
            logger.filters = []
            self.notice("compiling for this processor; later runs start at once")
            return True

        logger.setLevel(logging.INFO)
        logger.filters = [announce]

    @contextlib.contextmanager
    def working(self, name: str, total: int | None, *, in_bytes: bool = True) -> Iterator[None]:
        self._task = _Task(printable(name), total, in_bytes)
        try:
            yield
        finally:
            with self._lock:
                self._task = None
                self._clear()

    def advance(self, count: float) -> None:
        with self._lock:
            if self._task:
                self._task.done += count

    def draw(self) -> None:
        with self._lock:
            task = self._task
            if task and self._draws and time.monotonic() > task.started + _SECONDS_BEFORE_A_BAR:
                self._bar = self._bar or _start_bar(task)
                self._bar.update(self._bar.task_ids[0], completed=task.done, refresh=True)

    def close(self) -> None:
        """Leave the terminal as it was found."""
        self._draws = False
        if self._bar:
            with self._lock:
                self._clear()

    def _clear(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None

    def _say(self, message: str, verbosity: int) -> None:
        if self._verbosity >= verbosity and sys.stderr:
            with self._lock, contextlib.suppress(OSError):
                self._clear()
                print(f"{self._command}: {printable(message)}", file=sys.stderr, flush=True)


def _start_bar(task: _Task) -> "Progress":
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    name = Column(no_wrap=True, max_width=30)
    amounts = [progress.DownloadColumn(binary_units=True), progress.TransferSpeedColumn()]
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False, table_column=name),
        progress.BarColumn(bar_width=None),
        *(amounts if task.in_bytes else [progress.TaskProgressColumn()]),
        progress.TimeRemainingColumn() if task.total else progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(task.name, total=task.total, completed=int(task.done))
    bar.start()
    return bar
