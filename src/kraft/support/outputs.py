"""Output files that get their name only when they are complete."""

import contextlib
import errno
import functools
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from kraft.support.permissions import Permissions

_DESCRIPTORS = Path("/proc/self/fd")
_lock = threading.Lock()
_unfinished: set[Path] = set()


def _forget_parent() -> None:
    """A forked child has neither its parent's partial files nor the thread that held the lock."""
    global _lock
    _lock = threading.Lock()
    _unfinished.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)


def discard_unfinished() -> None:
    """Remove partial files, and keep any thread from making more. The process must exit next."""
    _lock.acquire()
    for path in _unfinished:
        with contextlib.suppress(OSError):
            path.unlink()


@contextlib.contextmanager
def new_file(
    path: Path,
    like: Permissions | None,
    *,
    replace: bool,
    sync: bool,
    private: bool = False,
    times_ns: tuple[int, int] | None = None,
    partial: Path | None = None,
) -> Iterator[IO[bytes]]:
    """A file to write and read back, which becomes `path` if the block ends without an error.

    It takes the permissions `like`, and until then only its creator can read it. A `private` file
    without a `like` stays that way. `times_ns` are its times of access and modification.

    With `partial` as its name meanwhile, it may hold bytes already, and outlasts an error.
    """
    temporary = partial or _temporary_beside(path)
    mode = 0o600 if like or private else 0o666
    unnamed, is_kept = None if partial else _open_unnamed(path.parent, mode), bool(partial)
    if partial:
        file = _open_partial(partial, mode, like)
    else:
        with blaming(path), _lock:
            create = functools.partial(os.open, mode=mode)
            file = unnamed or open(temporary, "x+b", 0, opener=create)  # noqa: SIM115
            _unfinished.add(temporary)
    try:
        with file:
            yield file
            with blaming(path):
                if unnamed:
                    _give_name(file.fileno(), temporary, sync=sync)
                if like:
                    like.give_to(file.fileno())
                if times_ns and os.utime in os.supports_fd:
                    with contextlib.suppress(OSError):
                        os.utime(file.fileno(), ns=times_ns)
                if sync:
                    os.fsync(file.fileno())
        with blaming(path):
            _publish(temporary, path, replace=replace)
            if sync:
                _sync_folder(path.parent)
        is_kept = False
    finally:
        with contextlib.suppress(FileNotFoundError):
            if not (is_kept and temporary.stat().st_size):
                temporary.unlink()
        with _lock:
            _unfinished.discard(temporary)


def new_link(path: Path, make: Callable[[Path], object]) -> None:
    """Put the link that `make` creates at `path`. If that fails, what was there stays."""
    with blaming(path), _lock:
        make(temporary := _temporary_beside(path))
        try:
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".kraft-{os.urandom(6).hex()}.tmp")


@contextlib.contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """Name the output in an error, in place of its temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _open_unnamed(folder: Path, mode: int) -> IO[bytes] | None:
    """A file that vanishes even after SIGKILL, where the system can give it a name later."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with contextlib.suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), "r+b", 0)
    return None


def _open_partial(path: Path, mode: int, like: Permissions | None) -> IO[bytes]:
    """Its name can be foreseen, so another user may have laid a link or a file of theirs there."""
    flags = os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(
            open(path, "r+b", 0, opener=lambda name, own: os.open(name, own | flags, mode))
        )
        if sys.platform != "win32":
            import fcntl

            status, owners = os.fstat(file.fileno()), (os.geteuid(), like and like.owner)
            if (
                not stat.S_ISREG(status.st_mode)
                or status.st_nlink > 1
                or status.st_uid not in owners
            ):
                raise OSError(
                    errno.EEXIST, "it is not a partial file of yours; remove it", str(path)
                )
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise OSError(errno.EBUSY, "another run is writing it", str(path)) from None
            os.fchmod(file.fileno(), status.st_mode & mode)
        stack.pop_all()
    return file


def _give_name(descriptor: int, path: Path, *, sync: bool) -> None:
    if sync:
        os.fdatasync(descriptor)  # The long wait comes while a kill still leaves nothing.
    with _lock:
        # Python follows the link only if it is given a descriptor, which the path then overrides.
        os.link(_DESCRIPTORS / str(descriptor), path, src_dir_fd=descriptor)


def _publish(temporary: Path, path: Path, *, replace: bool) -> None:
    if not replace:
        # Unlike a rename, a link fails if another process has made the file meanwhile.
        with contextlib.suppress(OSError):
            path.hardlink_to(temporary)
            return
        if os.path.lexists(path):
            raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))
    temporary.replace(path)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
