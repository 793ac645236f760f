"""File objects that compress and decompress."""

import atexit
import builtins
import contextlib
import gc
import io
import os
import threading
import weakref
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, cast, overload

from kraft.api.buffers import ReadableBuffer, byte_view
from kraft.api.models import ModelSource, resolve_model
from kraft.api.streams import DecodedStream, EncodedStream
from kraft.container.embedding import embeddable_file
from kraft.container.index import BlockMap
from kraft.container.resources import BasePath, Resources
from kraft.container.transport import FileInput
from kraft.encoder.writer import check_level
from kraft.support.text import naming

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

PathOrFile = str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes]

_BUFFER_SIZE = 1 << 16
_writing: "weakref.WeakKeyDictionary[io.IOBase, int]" = weakref.WeakKeyDictionary()
"""The files that were opened for writing, in that order, each with the process that did so."""


def _flush_open_files() -> None:
    def flush(file: io.IOBase) -> None:
        if isinstance(file, io.BufferedIOBase) and not file.closed:
            # A text mode or the caller may have put a buffer in front.
            for holder in gc.get_referrers(file):
                if type(holder) in (io.TextIOWrapper, io.BufferedWriter):
                    flush(holder)
        with contextlib.suppress(ValueError):  # It is closed or detached, or has raised its error.
            file.flush()

    with contextlib.ExitStack() as latest_first:
        for file, owner in list(_writing.items()):
            if owner == os.getpid():
                latest_first.callback(flush, file)


class _AfterExitHandlers:
    """Python closes forgotten files only once it can import nothing, which is too late for ours.

    A handler is too early, since another may still write. `atexit` drops its handlers when all
    have run, and that is the moment.
    """

    def __call__(self) -> None:
        pass

    def __del__(self) -> None:
        _flush_open_files()


atexit.register(_AfterExitHandlers())


def _check_appendable(file: IO[bytes], name: str | None) -> None:
    """Refuse to write after anything but whole frames, where no reader would get to the data."""
    file.seek(0)
    blocks = BlockMap(FileInput(file))
    file.seek(0, io.SEEK_END)
    if blocks.stored_size and blocks.fault:
        with naming(name and repr(name)):
            raise type(blocks.fault)(f"cannot append, because {blocks.fault}")


class KraftFile(io.BufferedIOBase):
    """A binary file that is compressed on its way out, or decompressed on its way in.

    `filename` is a path, or a binary file object, which stays open afterwards. `mode` is "r", "w",
    "x" or "a", with or without "b". `level` applies to writing. See `compress` for the rest.
    """

    _reader: io.BufferedReader | None = None
    _writer: EncodedStream | None = None
    _own_file: IO[bytes] | None = None

    def __init__(
        self,
        filename: PathOrFile,
        mode: str = "r",
        *,
        level: int = 6,
        model: ModelSource = None,
        embed_model: bool = False,
        base: BasePath = None,
        threads: int | None = None,
        memory_limit: int | None = None,
    ) -> None:
        self._lock = threading.RLock()
        action = mode.removesuffix("b")
        if action not in ("r", "w", "x", "a"):
            raise ValueError(
                f"mode must be 'r', 'w', 'x' or 'a', with or without 'b', not {mode!r}"
            )
        level = check_level(level)
        resources = Resources(threads, memory_limit, base, resolve_model(model), embed_model)
        if action != "r":  # These must fail before an existing file is emptied.
            resources.base.check_useful()
            if embed_model:
                embeddable_file(resources.model)
        self.mode = "rb" if action == "r" else "wb"
        if isinstance(filename, str | bytes | os.PathLike):
            if action != "r":
                resources.refuse_as_output(filename)
            self._file = self._own_file = builtins.open(os.fspath(filename), action + "b")  # noqa: PTH123, SIM115
        elif hasattr(filename, "read" if action == "r" else "write"):
            self._file = filename
        else:
            raise TypeError(f"expected a path or a binary file, not {type(filename).__name__}")
        name = getattr(self._file, "name", None)
        name = os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else None
        try:
            if action == "r":
                stream = DecodedStream(self._file, name, resources)
                self._reader = io.BufferedReader(stream, _BUFFER_SIZE)
            else:
                if action == "a":
                    self._check_earlier_frames(name)
                self._writer = EncodedStream(self._file, level, resources)
                _writing[self] = os.getpid()
        except BaseException:
            self.close()
            raise

    def _check_earlier_frames(self, name: str | None) -> None:
        if isinstance(self._file, io.IOBase) and self._file.readable() and self._file.seekable():
            _check_appendable(self._file, name)
        elif name and self._is_at(Path(name)):
            with Path(name).open("rb") as file:
                _check_appendable(file, name)

    def _is_at(self, path: Path) -> bool:
        try:
            return path.is_file() and os.path.samestat(path.stat(), os.fstat(self._file.fileno()))
        except (AttributeError, OSError):
            return False

    @property
    def name(self) -> Any:
        """That of the compressed file."""
        return self._file.name

    def fileno(self) -> int:
        self._check_open()
        return self._file.fileno()

    def readable(self) -> bool:
        self._check_open()
        return self._reader is not None

    def writable(self) -> bool:
        self._check_open()
        return self._writer is not None

    def seekable(self) -> bool:
        return self.readable() and self._reading().seekable()

    def read(self, size: int | None = -1) -> bytes:
        return self._reading().read(size)

    def read1(self, size: int = -1) -> bytes:
        return self._reading().read1(size)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        return self._reading().readinto(buffer)

    def readline(self, size: int | None = -1) -> bytes:
        return self._reading().readline(size)

    def peek(self, size: int = 0) -> bytes:
        """Some of the next bytes, without moving on. It is empty only at the end."""
        return self._reading().peek(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move in the decompressed data. The next read decodes only the blocks that it needs."""
        return self._reading().seek(offset, whence)

    def tell(self) -> int:
        return self._writer.position if self._writer else self._reading().tell()

    def write(self, data: ReadableBuffer) -> int:
        view = byte_view(data)
        with self._lock:
            if not self._writer:
                self._check_open()
                raise io.UnsupportedOperation("the file is not open for writing")
            self._writer.write(view)
        return len(view)

    def flush(self) -> None:
        """End the frame, so that the file is complete as it stands. More data starts a new one."""
        with self._lock:
            self._check_open()
            if self._writer:
                self._writer.flush()

    def close(self) -> None:
        with self._lock:
            stream = self._writer or self._reader
            self._writer = self._reader = None
            try:
                if stream:
                    stream.close()
            finally:
                super().close()
                if self._own_file:
                    self._own_file.close()

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")

    def _reading(self) -> io.BufferedReader:
        if self._reader is None:
            self._check_open()
            raise io.UnsupportedOperation("the file is not open for reading")
        return self._reader


@overload
def open(
    filename: PathOrFile,
    mode: Literal["r", "rb", "w", "wb", "x", "xb", "a", "ab"] = "rb",
    *,
    level: int = 6,
    model: ModelSource = None,
    embed_model: bool = False,
    base: BasePath = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> KraftFile: ...


@overload
def open(
    filename: PathOrFile,
    mode: Literal["rt", "wt", "xt", "at"],
    *,
    level: int = 6,
    model: ModelSource = None,
    embed_model: bool = False,
    base: BasePath = None,
    threads: int | None = None,
    memory_limit: int | None = None,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> io.TextIOWrapper: ...


@overload
def open(filename: PathOrFile, mode: str, **options: Any) -> KraftFile | io.TextIOWrapper: ...


def open(
    filename: PathOrFile,
    mode: str = "rb",
    *,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    **options: Any,
) -> KraftFile | io.TextIOWrapper:
    """Open a compressed file in binary mode, or in text mode if `mode` ends in "t".

    `encoding`, `errors` and `newline` are those of the built-in `open`. The other options, `level`,
    `model`, `embed_model`, `base`, `threads` and `memory_limit`, are those of `KraftFile`.
    """
    if "t" not in mode:
        if (encoding, errors, newline) != (None, None, None):
            raise ValueError("encoding, errors and newline need a text mode, such as 'rt'")
        return KraftFile(filename, mode, **options)
    if "b" in mode:
        raise ValueError(f"mode {mode!r} is both text and binary")
    encoding = io.text_encoding(encoding)
    # A mistyped encoding must fail before an existing file is emptied.
    io.TextIOWrapper(io.BytesIO(), encoding, errors, newline)
    binary = KraftFile(filename, mode.replace("t", "", 1), **options)
    return io.TextIOWrapper(cast(Any, binary), encoding, errors, newline)
