"""A disk cache for kernels that never serves stale or damaged code and never fails a run.

Numba's own cache misses edits to a callee in another file, raises where no folder is writable, and
lets processes that start together overwrite each other's numbered entries. Here each entry is named
by a hash of all that shapes its code, so whoever writes it writes the same thing. An entry is
one file: a checksum, then what Numba serialised. Its time of modification tells its last use.
"""

import contextlib
import functools
import logging
import os
import pickle
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
import xxhash
from llvmlite import binding as llvm
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from kraft.errors import KraftError
from kraft.jit.requirements import require_executable_memory
from kraft.support.outputs import new_file

_log = logging.getLogger("kraft.jit")
_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from kraft([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_IMPORTED_AT = time.time() - 0.05  # Files are stamped by a coarser clock.
_WITHOUT_KERNEL_CODE = {
    _PACKAGE / name
    for name in ("errors.py", "jit/cache.py", "jit/requirements.py", "support/workers.py")
}
"""These shape no kernel, so neither they nor what they import is part of a kernel's key."""

_ENTRY_NAME = re.compile(r".+-[0-9a-f]{32}\.(kernel|nbi|\d+\.nbc)")  # 0.1.0 left the last two.
_CHECKSUM_BYTES = 16
_DAY = 24 * 60 * 60
_KEPT_UNUSED = 30 * _DAY


def cache_folder() -> Path:
    return Path(os.environ.get("KRAFT_CACHE_DIR") or platformdirs.user_cache_dir("kraft"))


@functools.cache
def _read(source: Path) -> tuple[str | None, list[Path]]:
    """The text of a source file, unless it has changed, and the files of ours that it imports."""
    if not source.exists() or _IMPORTED_AT <= source.stat().st_ctime <= time.time():
        return None, []
    text = source.read_text(encoding="utf-8")
    imported: list[Path] = []
    for dotted, names in _IMPORT.findall(text):
        module = _PACKAGE.joinpath(*dotted.split("."))
        if module.is_dir():
            imported += [module / f"{name}.py" for name in re.findall(r"\w+", names)]
            imported += [module / "__init__.py"] * bool(dotted)
        else:
            imported.append(module.with_suffix(".py"))
    return text, [each for each in imported if each not in _WITHOUT_KERNEL_CODE and each.is_file()]


@functools.cache
def _sources_hash(source: Path) -> str | None:
    """A hash of `source` and of every file of ours that it imports, directly or not.

    None if one has changed under this process, as in an upgrade, and may not be the code that runs.
    """
    digest, files, seen = xxhash.xxh3_128(), [source], {source}
    for each in files:
        text, imported = _read(each)
        if text is None:
            return None
        digest.update(text.encode())
        files += [new for new in dict.fromkeys(imported) if new not in seen]
        seen.update(imported)
    return digest.hexdigest()


def _checksum(entry: Path, content: bytes) -> bytes:
    """It covers the name too, so that one kernel's entry cannot stand for another's."""
    return xxhash.xxh3_128_digest(entry.name.encode() + content)


def _load(entry: Path) -> bytes | None:
    stored = entry.read_bytes()
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _checksum(entry, content):
        return None
    with contextlib.suppress(OSError):
        if entry.stat().st_mtime < time.time() - _DAY:
            os.utime(entry)
    return content


def _rebuild(context: Any, library: Any, descriptor: Any, *rest: Any) -> Any:
    """Load the machine code. The IR, which takes as long again, is for kernels that call it."""
    name, kind, (machine_code, bitcode) = library
    exported = f'define void @"{descriptor.llvm_cpython_wrapper_name}"() {{ unreachable }}'
    library = name, kind, (machine_code, llvm.parse_assembly(exported).as_bitcode())
    result = CompileResult._rebuild(context, library, descriptor, *rest)
    result.library._get_module_for_linking = lambda: llvm.parse_bitcode(bitcode)
    return result


@functools.cache
def prune(folder: Path, entry_name: re.Pattern[str]) -> None:
    """Remove the entries that have long been unused. Only a process that adds one pays for this."""
    for entry in folder.iterdir():
        with contextlib.suppress(OSError):
            unused = time.time() - entry.stat().st_mtime
            if unused > _KEPT_UNUSED and entry_name.fullmatch(entry.name):
                entry.unlink()


class KernelCache(NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._source = Path(function.__code__.co_filename)

    def _entry(self, signature: Any, codegen: Any) -> Path:
        compiler = sys.version, numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple()
        key = _sources_hash(self._source), signature, compiler
        name = f"{self._name}-{xxhash.xxh3_128_hexdigest(repr(key).encode())}.kernel"
        return cache_folder() / "kernels" / name

    def load_overload(self, signature: Any, context: Any) -> Any:
        require_executable_memory()  # A process can give up the right at any time.
        # Numba's own cache refreshes the context here, which takes a third of a second. Only the
        # compiler needs that, and kernels that allocate.
        # An entry that cannot be read, for whatever reason, is compiled and written again.
        with contextlib.suppress(Exception):
            if content := _load(self._entry(signature, context.codegen())):
                return _rebuild(context, *pickle.loads(content))
        if numba.config.DISABLE_JIT:
            raise KraftError(
                "NUMBA_DISABLE_JIT is set, but kraft's code runs only when it is compiled. "
                "Unset the variable."
            )
        _log.info("compiling %s", self._name)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals or not _sources_hash(self._source):
            return
        entry, content = self._entry(signature, result.codegen), serialize.dumps(result._reduce())
        with contextlib.suppress(OSError):
            entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            prune(entry.parent, _ENTRY_NAME)
            with new_file(entry, None, replace=True, sync=False) as file:
                file.write(_checksum(entry, content) + content)
