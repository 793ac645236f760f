"""Run tasks on threads and hand back their results in order, within a budget of memory."""

import functools
import itertools
import operator
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Generic, TypeVar

Result = TypeVar("Result")

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUP = Path("/proc/self/cgroup")
_ASSUMED_MEMORY = 8 << 30


@functools.cache
def _cgroup_limits(name: str) -> list[list[int]]:
    """The numbers in each control file `name` that sets a limit on this process."""
    try:
        own = Path(_OWN_CGROUP.read_text().rpartition("0::/")[2].strip())
    except OSError:
        return []
    limits = []
    for group in own, *own.parents:
        try:
            limits.append([int(word) for word in (_CGROUPS / group / name).read_text().split()])
        except (OSError, ValueError):  # No such file, or the word "max".
            continue
    return limits


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    old_style = zip(
        _cgroup_limits("cpu/cpu.cfs_quota_us"),
        _cgroup_limits("cpu/cpu.cfs_period_us"),
        strict=False,
    )
    quotas = _cgroup_limits("cpu.max") + [quota + period for quota, period in old_style]
    return min([cores, *(-(-quota // period) for quota, period in quotas if quota > 0)])


def thread_count(threads: int | None) -> int:
    """The threads that a caller asks for. None and 0 stand for all the cores."""
    if threads is not None and operator.index(threads) < 0:
        raise ValueError(f"threads must be 0 or more, not {threads}")
    return threads or usable_cores()


def usable_memory() -> int:
    """The bytes of memory that this process may use, within its container's and shell's limits."""
    if sys.platform == "win32":
        return _ASSUMED_MEMORY
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for name in "memory.max", "memory/memory.limit_in_bytes":
        limits += [numbers[0] for numbers in _cgroup_limits(name)]
    return min(limit for limit in limits if limit > 0)


class OrderedPool(Generic[Result]):
    """Tasks take a whole block each, so each gets a thread of its own that ends with it.

    No thread is left idle, which makes the pool safe to drop, and the library safe after `fork`.
    """

    def __init__(self, threads: int, turns: threading.Semaphore | None = None) -> None:
        """Pools that share `turns` run no more tasks at once than it counts."""
        self._threads = threads
        self._running = turns or threading.Semaphore(threads)
        self._cancelled = threading.Event()
        self._pending: deque[tuple[Future[Result], int]] = deque()
        self._process = os.getpid()

    def submit(
        self, task: Callable[[], Result], memory: int, budget: int, *, here: bool = False
    ) -> Iterator[Result]:
        """Yield earlier results until `memory` more bytes fit in `budget`, then start `task`.

        With `here`, or with one thread, the task runs in the caller's thread.
        """
        self._check_process()
        while self._pending and self._must_wait(budget - memory):
            yield self._pending.popleft()[0].result()
        future: Future[Result] = Future()
        self._pending.append((future, memory))
        if here or self._threads == 1 or not self._start(task, future):
            self._run(task, future)
        while self._pending and self._pending[0][0].done():
            yield self._pending.popleft()[0].result()

    def drain(self) -> Iterator[Result]:
        """Yield the result of every task that was submitted."""
        self._check_process()
        while self._pending:
            yield self._pending.popleft()[0].result()

    def run_all(
        self, tasks: Iterable[Callable[[], Result]], at_once: int = sys.maxsize
    ) -> list[Result]:
        """The result of each task. The last runs in the caller's thread. This uses the pool up."""
        results: list[Result] = []
        try:
            for task, following in itertools.pairwise(itertools.chain(tasks, [None])):
                assert task
                results += self.submit(task, 1, at_once, here=following is None)
            return [*results, *self.drain()]
        finally:
            self.cancel()

    def cancel(self) -> None:
        """Drop all results. Each task stops when it next calls `check`."""
        self._cancelled.set()
        self._pending.clear()

    def check(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError

    def _check_process(self) -> None:
        if self._process != os.getpid() and not all(each.done() for each, _ in self._pending):
            raise RuntimeError("this stream's threads stayed in the parent; open it after fork")
        self._process = os.getpid()

    def _must_wait(self, budget: int) -> bool:
        # Some tasks wait in line, so that one slow block does not leave the other threads idle.
        full = len(self._pending) > self._threads + self._threads // 2
        return full or sum(memory for _, memory in self._pending) > budget

    def _start(self, task: Callable[[], Result], future: Future[Result]) -> bool:
        try:
            threading.Thread(target=self._run, args=(task, future), name="kraft").start()
        except RuntimeError:  # The interpreter is shutting down, or the system has no more threads.
            return False
        return True

    def _run(self, task: Callable[[], Result], future: Future[Result]) -> None:
        try:
            with self._running:
                self.check()
                future.set_result(task())
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in a Rust extension is no `Exception`.
            future.set_exception(error)
