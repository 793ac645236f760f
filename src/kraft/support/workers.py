"""Run tasks on threads and hand back their results in order, within a budget of memory."""

import contextvars
import functools
import itertools
import operator
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUP = Path("/proc/self/cgroup")
_ASSUMED_MEMORY = 8 << 30

NESTED_MEMORY = 1 << 30
"""What `spread` should allow for a frame inside a piece, whose need is not known beforehand."""

_current_pool: contextvars.ContextVar["OrderedPool[Any]"] = contextvars.ContextVar("pool")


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


class Turns(threading.Semaphore):
    """One for each thread that may run. All are free in a forked child, which has no others."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        _turn_counts[self] = count


_turn_counts: weakref.WeakKeyDictionary[Turns, int] = weakref.WeakKeyDictionary()


def _free_all_turns() -> None:
    for turns, count in _turn_counts.items():
        threading.Semaphore.__init__(turns, count)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_all_turns)


class OrderedPool(Generic[Result]):
    """Tasks take a whole block each, so each gets a thread of its own that ends with it.

    No thread is left idle, which makes the pool safe to drop, and the library safe after `fork`.
    """

    def __init__(self, threads: int, turns: threading.Semaphore | None = None) -> None:
        """Pools that share `turns` run no more tasks at once than it counts."""
        self._threads = threads
        self._running = turns or Turns(threads)
        self._cancelled = threading.Event()
        self._pending: deque[tuple[Future[Result], int]] = deque()
        self._process = os.getpid()
        self._accounts = threading.Lock()
        self._budget = self._reserved = 0

    def submit(
        self, task: Callable[[], Result], memory: int, budget: int, *, here: bool = False
    ) -> Iterator[Result]:
        """Yield earlier results until `memory` more bytes fit in `budget`, then start `task`.

        With `here`, or with one thread, the task runs in the caller's thread.
        """
        self._check_process()
        self._budget = budget
        while not self._reserve(memory):
            yield self._next_result()
        future: Future[Result] = Future()
        self._pending.append((future, memory))
        if here or self._threads == 1 or not _start(self._run, task, future):
            self._run(task, future)
        while self._pending and self._pending[0][0].done():
            yield self._next_result()

    def drain(self) -> Iterator[Result]:
        """Yield the result of every task that was submitted."""
        self._check_process()
        while self._pending:
            yield self._next_result()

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

    def _reserve(self, memory: int) -> bool:
        # Some tasks wait in line, so that one slow block does not leave the other threads idle.
        full = len(self._pending) > self._threads + self._threads // 2
        with self._accounts:
            if self._pending and (full or self._reserved + memory > self._budget):
                return False
            self._reserved += memory
        return True

    def _release(self, memory: int) -> None:
        with self._accounts:
            self._reserved -= memory

    def _next_result(self) -> Result:
        future, memory = self._pending.popleft()
        try:
            return future.result()
        finally:
            self._release(memory)

    def _borrow(self, memory: int) -> bool:
        """Take an idle thread's turn and `memory` more bytes, if both are free now."""
        with self._accounts:
            if self._reserved + memory > self._budget or not self._running.acquire(blocking=False):
                return False
            self._reserved += memory
        return True

    def _run(self, task: Callable[[], Result], future: Future[Result]) -> None:
        outer = _current_pool.set(self)
        try:
            with self._running:
                self.check()
                future.set_result(task())
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in a Rust extension is no `Exception`.
            future.set_exception(error)
        finally:
            _current_pool.reset(outer)


def _start(work: Callable[..., None], *arguments: object) -> bool:
    try:
        threading.Thread(target=work, args=arguments, name="kraft").start()
    except RuntimeError:  # The interpreter is shutting down, or the system has no more threads.
        return False
    return True


class _Team:
    """A task's thread, and the helpers that join it, each with a turn and `memory` bytes."""

    def __init__(self, pool: OrderedPool[Any], jobs: list[Callable[[], None]], memory: int) -> None:
        self._pool, self._jobs, self._memory = pool, deque(enumerate(jobs)), memory
        self._lock, self._finished = threading.Lock(), threading.Event()
        self._members = 1
        self._errors: dict[int, BaseException] = {}

    def run(self) -> None:
        try:
            self._work()
            self._finished.wait()
        except KeyboardInterrupt:
            with self._lock:
                self._jobs.clear()
            self._pool._cancelled.set()
            raise
        if self._errors:
            raise self._errors[min(self._errors)]

    def _work(self) -> None:
        while numbered := self._next_job():
            try:
                numbered[1]()
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                self._errors[numbered[0]] = error

    def _next_job(self) -> tuple[int, Callable[[], None]] | None:
        with self._lock:
            if self._jobs and not self._errors:
                if len(self._jobs) > 1 and self._pool._borrow(self._memory):
                    self._members += 1
                    if not _start(contextvars.copy_context().run, self._work):
                        self._leave()
                return self._jobs.popleft()
            self._leave()
            return None

    def _leave(self) -> None:
        """The last to leave keeps its turn, so the task goes on without waiting for one."""
        self._members -= 1
        if self._members:
            self._pool._release(self._memory)
            self._pool._running.release()
        else:
            self._finished.set()


def spread(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    memory: int,
    size: Callable[[Item], float] = lambda _: 0,
) -> list[Result]:
    """`function` of each item, in order. In a task of a pool, its idle threads take some items.

    The largest by `size` start first. `memory` is the most that one call allocates: the task has
    reserved that once, and each helper needs as much again of the pool's budget. After an error
    no item starts, and the error raised is the one that a single thread would meet.
    """
    results: dict[int, Result] = {}

    def do(index: int) -> None:
        results[index] = function(items[index])

    order = sorted(range(len(items)), key=lambda index: -size(items[index]))
    pool = _current_pool.get(None)
    if pool and pool._threads > 1 and len(items) > 1:
        _Team(pool, [functools.partial(do, index) for index in order], memory).run()
    else:
        deque(map(do, order), maxlen=0)
    return [results[index] for index in range(len(items))]
