"""Write frames to a file so that it never reads as whole while it lacks data that was accepted.

A frame's marker goes to the file with the first byte that is accepted, long before its first block
is coded. Whatever then stops the writer, a reader finds a truncated frame. Nobody else may append
between the marker and the end of the frame, so a writer holds the file's lock for that long.
"""

import contextlib
import errno
import os
import stat
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from typing import IO

from kraft.container.records import CHECK_BYTES, MAGIC, Buffer
from kraft.container.resources import Resources
from kraft.container.transport import write_all
from kraft.encoder.writer import FrameWriter

if sys.platform != "win32":
    import fcntl

_LONGEST_WAIT = 60
_writers: "weakref.WeakValueDictionary[int, FileWriter]" = weakref.WeakValueDictionary()


def _all_writers() -> "list[FileWriter]":
    """Unlike a loop over the dictionary, this is safe while another thread opens a file."""
    return [writer for reference in _writers.valuerefs() if (writer := reference())]


def _leave_frames_to_parent() -> None:
    for writer in _all_writers():
        writer.leave_to_parent()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_frames_to_parent)


class _FileLock:
    """`flock` on a regular file. For anything else, or on a system without locks, it is free."""

    def __init__(self, file: IO[bytes] | None) -> None:
        self.identity: tuple[int, int] | None = None
        self.inherited = False
        self._held: int | None = None
        with contextlib.suppress(AttributeError, OSError):
            if file is not None and stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
                self._file, self.identity = file, (status.st_dev, status.st_ino)

    def acquire(self) -> bool:
        """False if another writer holds it."""
        if sys.platform != "win32" and self.identity:
            try:
                # A lock belongs to an open file, which a child shares until it opens its own.
                own = self._file.fileno()
                self._held = (
                    os.open(f"/dev/fd/{own}", os.O_WRONLY) if self.inherited else os.dup(own)
                )
                fcntl.flock(self._held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                self.forget()
                return not isinstance(error, BlockingIOError)
        return True

    def release(self) -> None:
        if sys.platform != "win32" and self._held is not None:
            fcntl.flock(self._held, fcntl.LOCK_UN)
        self.forget()

    def forget(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            os.close(held)


class _Output:
    """Takes the parts of frames whose markers are sent ahead."""

    def __init__(self, file: IO[bytes], resources: Resources) -> None:
        self._file, self._resources = file, resources
        self._sent_ahead = 0
        self.unflushed = False

    def send_marker(self) -> None:
        write_all(self._file, MAGIC)
        self._sent_ahead, self.unflushed = len(MAGIC), True

    def send(self, part: Buffer) -> None:
        if len(part) == CHECK_BYTES:  # A record's check comes last, and may make the frame whole.
            self._resources.check_unchanged()
        rest, self._sent_ahead = memoryview(part)[self._sent_ahead :], 0
        self.unflushed = True
        write_all(self._file, rest)

    def flush(self) -> None:
        if hasattr(self._file, "flush"):
            self._file.flush()
        self.unflushed = False


class FileWriter:
    """Writes a frame for each run of data between flushes. Others may append to a `shared` file."""

    def __init__(self, file: IO[bytes], level: int, resources: Resources, *, shared: bool) -> None:
        self.position = 0
        self._thread_lock = threading.RLock()
        self._file_lock = _FileLock(file if shared else None)
        self._output = _Output(file, resources)
        self._level, self._resources = level, resources
        self._frame: FrameWriter | None = None
        self._needs_frame = True
        self._error: BaseException | None = None
        self._refusal = ""
        _writers[id(self)] = self

    def write(self, data: memoryview) -> None:
        with self._thread_lock:
            if self._refusal:
                raise ValueError(self._refusal)
            if not len(data):
                return
            frame = self._frame or self._start_frame()
            try:
                frame.write(data)
                self.position += len(data)
                if self._output.unflushed:  # A forked child would write a buffer's bytes again.
                    self._output.flush()
            except BaseException as error:
                self._fail(error)
                raise

    def flush(self) -> None:
        with self._thread_lock:
            # A text file flushes as it closes, which must not hide the error that is on its way.
            if self._error and self._error is not sys.exception():
                raise ValueError(self._refusal)
            if self._frame:
                try:
                    self._frame.finish()
                    self._frame = None
                    self._output.flush()
                    self._file_lock.release()
                except BaseException as error:
                    self._fail(error)
                    raise

    def close(self) -> None:
        """End the data. A writer that has failed has raised its error, and leaves the frame cut."""
        with self._thread_lock:
            try:
                if not self._refusal:
                    if self._needs_frame:
                        self._start_frame()
                    self.flush()
            finally:
                self._refusal = "I/O operation on closed file"
                self._file_lock.release()

    def leave_to_parent(self) -> None:
        """In a forked child, which may write frames of its own unless the parent has one open."""
        self._thread_lock = threading.RLock()
        self._file_lock.forget()
        self._file_lock.inherited, self._needs_frame = True, False
        if self._frame:
            self._frame = None
            self._refusal = "the parent process has unflushed data in this file; flush before fork"

    @contextlib.contextmanager
    def between_frames(self) -> Iterator[None]:
        """Keep other writers from being in the middle of a frame."""
        try:
            self._lock_file()
            yield
        finally:
            self._file_lock.release()

    def _lock_file(self) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT
        while not self._file_lock.acquire():
            if time.monotonic() > deadline:
                raise TimeoutError(
                    errno.ETIMEDOUT,
                    "another writer keeps the file locked; flush it, or give each its own file",
                )
            for writer in _all_writers():
                if writer is not self and writer._file_lock.identity == self._file_lock.identity:
                    writer._give_way()
            time.sleep(0.002)

    def _give_way(self) -> None:
        """The thread that waits for the file may be the very one that would flush this writer."""
        if self._frame and self._thread_lock.acquire(blocking=False):
            try:
                self.flush()
            finally:
                self._thread_lock.release()

    def _start_frame(self) -> FrameWriter:
        self._resources.check_unchanged()
        frame = FrameWriter(self._output.send, self._level, self._resources)
        self._needs_frame = False
        self._lock_file()
        try:
            self._frame = frame
            self._output.send_marker()
        except BaseException as error:
            self._fail(error)
            raise
        return frame

    def _fail(self, error: BaseException) -> None:
        self._error = error
        self._refusal = "an earlier error left this stream incomplete; start a new one"
        if self._frame:
            self._frame.abort()
        self._frame = None
        self._file_lock.release()
