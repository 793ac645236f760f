"""Make `fork` wait while another thread imports or compiles what kraft needs.

A child has only the thread that forked. It would wait for ever on a lock that another thread held,
and kraft's first call holds two kinds: those of the modules that it imports, and Numba's compiler
lock. Importing this module registers the hooks.
"""

import _imp
import contextlib
import importlib
import logging  # noqa: F401  Hooks run last to first, and the threads that we wait for may log.
import os
import sys
import threading
import time

# Importing these always ends, which is not true of an application's own modules.
_PACKAGES = {"kraft", "llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_module_locks = vars(importlib)["_bootstrap"]._module_locks
_held = contextlib.ExitStack()


def _another_thread_imports() -> bool:
    locks = [ref() for name, ref in _module_locks.items() if name.partition(".")[0] in _PACKAGES]
    return any(lock and lock.owner not in (None, threading.get_ident()) for lock in locks)


def _hold_locks() -> bool:
    with contextlib.ExitStack() as held:
        _imp.acquire_lock()  # No import can begin under this lock, which also guards `_held`.
        held.callback(_imp.release_lock)
        if _another_thread_imports():
            return False
        if compiler := sys.modules.get("numba.core.compiler_lock"):
            lock = compiler.global_compiler_lock._lock
            if not lock.acquire(blocking=False):
                return False
            held.callback(lock.release)
        _held.push(held.pop_all())
        return True


def _before() -> None:
    while not _hold_locks():
        time.sleep(0.005)


def _in_parent() -> None:
    _held.pop_all().close()


def _in_child() -> None:
    _module_locks.clear()  # A thread may have taken one since the check, but has run no module.
    _held.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
