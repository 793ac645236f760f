import threading
import time
from concurrent.futures import CancelledError

import pytest

from kraft.support import workers
from kraft.support.workers import OrderedPool, spread


def run_all(pool, tasks, memory=0, budget=0):
    results = [result for task in tasks for result in pool.submit(task, memory, budget)]
    return results + list(pool.drain())


def test_results_keep_their_order_when_a_later_task_ends_first():
    second_done = threading.Event()
    tasks = [lambda: second_done.wait(30) and "first", lambda: second_done.set() or "second"]
    assert run_all(OrderedPool(2), tasks) == ["first", "second"]


@pytest.mark.parametrize(("threads", "budget", "most"), [(3, 1000, 3), (8, 25, 2), (8, 5, 1)])
def test_threads_and_memory_bound_the_tasks_that_run_together(threads, budget, most):
    running, counts, full = [], [], threading.Event()

    def task():
        running.append(None)
        counts.append(len(running))
        if len(running) >= most:
            full.set()
        full.wait(30)
        time.sleep(0.005)  # Time for one task too many to start.
        counts.append(len(running))
        running.pop()

    run_all(OrderedPool(threads), [task] * 4 * most, 10, budget)
    assert max(counts) == most


def test_an_error_surfaces_after_the_results_before_it():
    pool, results = OrderedPool(4), []
    with pytest.raises(ZeroDivisionError):
        for task in lambda: 1, lambda: 1 / 0, lambda: 3:
            results += pool.submit(task, 0, 0)
        for result in pool.drain():
            results.append(result)
    assert results == [1]


def test_cancelling_stops_a_running_task():
    pool, started, stopped = OrderedPool(2), threading.Event(), threading.Event()

    def endless():
        started.set()
        try:
            while True:
                pool.check()
        except CancelledError:
            stopped.set()

    list(pool.submit(endless, 0, 0))
    started.wait(30)
    pool.cancel()
    assert stopped.wait(30)


def test_tasks_run_in_the_caller_when_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert run_all(OrderedPool(4), [threading.get_ident]) == [threading.get_ident()]


@pytest.mark.parametrize(
    "files",
    [
        {"job/step/cpu.max": "max 100000", "job/cpu.max": "50000 100000", "job/memory.max": "4096"},
        {
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "4096",
        },
    ],
)
def test_a_container_limits_cores_and_memory(files, tmp_path, monkeypatch):
    for name, text in {**files, "own": "0::/job/step\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(workers, "_CGROUPS", tmp_path)
    monkeypatch.setattr(workers, "_OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr(workers, "_cgroup_limits", workers._cgroup_limits.__wrapped__)
    assert (workers.usable_cores(), workers.usable_memory()) == (1, 4096)


def test_a_task_that_ends_in_a_panic_is_not_waited_for():
    class Panic(BaseException):
        pass

    def task():
        raise Panic

    with pytest.raises(Panic):
        run_all(OrderedPool(2), [task])


def test_running_all_tasks_gives_the_last_to_the_caller():
    threads = OrderedPool(2).run_all(threading.current_thread for _ in range(3))
    assert [each is threading.current_thread() for each in threads] == [False, False, True]
    assert OrderedPool(2).run_all([]) == []


def in_a_task(pool, task, memory=10, budget=1000):
    return [*pool.submit(task, memory, budget, here=True), *pool.drain()][0]


def test_items_stay_in_the_caller_outside_a_pool_and_the_largest_start_first():
    seen = []
    results = spread(lambda x: seen.append(x) or threading.get_ident(), [1, 3, 2], 0, size=abs)
    assert (seen, results) == ([3, 2, 1], [threading.get_ident()] * 3)


@pytest.mark.parametrize(("threads", "budget", "most"), [(3, 1000, 3), (8, 25, 2), (8, 15, 1)])
def test_threads_and_memory_bound_the_items_that_run_together(threads, budget, most):
    running, counts, full = [], [], threading.Event()

    def negate(item):
        running.append(None)
        if len(running) >= most:
            full.set()
        full.wait(30)
        time.sleep(0.002)  # Time for one item too many to start.
        counts.append(len(running))
        running.pop()
        return -item

    def nested():
        return spread(lambda row: spread(negate, row, 10), [[1, 2, 3], [4, 5], [6, 7, 8]], 10)

    pool = OrderedPool(threads)
    for _ in range(2):  # The first run gives back all that it took.
        counts.clear()
        full.clear()
        assert in_a_task(pool, nested, 10, budget) == [[-1, -2, -3], [-4, -5], [-6, -7, -8]]
        assert max(counts) == most


def test_the_error_of_the_first_item_wins_though_it_comes_last():
    second_failed = threading.Event()

    def fail(error):
        if error is KeyError:
            second_failed.wait(30)
        second_failed.set()
        raise error

    with pytest.raises(KeyError):
        in_a_task(OrderedPool(2), lambda: spread(fail, [KeyError, OSError, EOFError], 0))


def test_ctrl_c_stops_the_helpers():
    pool, started, stopped = OrderedPool(2), threading.Event(), threading.Event()

    def work(_):
        if threading.current_thread() is threading.main_thread():
            started.wait(30)
            raise KeyboardInterrupt
        started.set()
        with pytest.raises(CancelledError):
            while True:
                pool.check()
        stopped.set()

    with pytest.raises(KeyboardInterrupt):
        in_a_task(pool, lambda: spread(work, [1, 2], 0))
    assert stopped.wait(30)
