"""Threads that share the phases of one kernel, where a phase is too short to go through Python.

Each phase has the same number of parts. A thread takes the next part once all parts of earlier
phases are done. None waits for a thread that holds no part, so a busy core costs little.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from kraft.jit import Array, inline
from kraft.jit.lanes import intrinsic
from kraft.jit.moves import call, has_feature
from kraft.support.workers import OrderedPool

FINISHED, STALLED = -1, -2

_TAKEN, _DONE = 0, 16  # The counters have a cache line each.
_SPINS = 1 << 13
_NAP_SECONDS = 5e-5


def _counter(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]]
    )


@intrinsic
def _read(_: Any, counters: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, signature, args), "acquire", 8)

    return types.int64(counters, types.int64), build


@intrinsic
def _step_from(_: Any, counters: Any, index: Any, old: Any) -> Any:
    """Add one to a counter if it is still `old`, and tell whether it was."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter, new = (
            _counter(context, builder, signature, args),
            builder.add(args[2], args[2].type(1)),
        )
        return builder.extract_value(builder.cmpxchg(counter, args[2], new, "seq_cst"), 1)

    return types.boolean(counters, types.int64, types.int64), build


@intrinsic
def _pause(_: Any) -> Any:
    def build(context: Any, builder: Any, *_: Any) -> None:
        if has_feature(context, "sse2"):
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), build


@inline
def take(counters: Array, phases: int, parts: int) -> int:
    """The number of this thread's next part, counted over all phases; or FINISHED, or STALLED."""
    for _ in range(_SPINS):
        task = _read(counters, _TAKEN)
        if task == phases * parts:
            return FINISHED
        if _read(counters, _DONE) >= task - task % parts and _step_from(counters, _TAKEN, task):
            return task  # type: ignore[no-any-return]
        _pause()
    return STALLED


@inline
def finish(counters: Array) -> None:
    """Publish the results of the part that was taken."""
    while not _step_from(counters, _DONE, _read(counters, _DONE)):
        _pause()


def share(work: Callable[[Array], int], threads: int) -> None:
    """Run a kernel on each thread. It does parts until `take` gives none, and returns why."""
    counters = np.zeros(2 * _DONE, np.int64)
    pool: OrderedPool[None] = OrderedPool(threads)

    def help_out() -> None:
        # A part is late when its thread has lost its core. Sleeping offers it this one.
        while work(counters) == STALLED:
            pool.check()
            time.sleep(_NAP_SECONDS)

    pool.run_all([help_out] * threads)
