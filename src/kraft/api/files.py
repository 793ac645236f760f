"""File objects that compress and decompress."""

import atexit
import builtins
import contextlib
import gc
import io
import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, AnyStr, Literal, NoReturn, cast, overload

from kraft.api.bases import BasePath, resources_with
from kraft.api.buffers import ReadableBuffer, byte_view, within_memory
from kraft.api.file_reader import FileReader
from kraft.api.file_writer import FileWriter
from kraft.api.models import ModelSource, resolve_model
from kraft.container.embedding import embeddable_file
from kraft.container.index import fault_at_end
from kraft.container.transport import FileInput
from kraft.encoder.writer import check_level
from kraft.errors import LimitError
from kraft.support.text import naming, quoted, size_text

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

PathOrFile = str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes]

_BUFFER_SIZE = 1 << 16
_writing: "weakref.WeakKeyDictionary[io.IOBase, None]" = weakref.WeakKeyDictionary()
"""The files that were opened for writing, in that order."""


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
        for file in list(_writing):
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
    fault = fault_at_end(FileInput(file))
    file.seek(0, io.SEEK_END)
    if fault:
        with naming(quoted(name)):
            raise type(fault)(f"cannot append, because {fault}")


class KraftFile(io.BufferedIOBase):
    """A binary file that is compressed on its way out, or decompressed on its way in.

    `filename` is a path, or a binary file object, which stays open afterwards. `mode` is "r", "w",
    "x" or "a", with or without "b". `level` applies to writing. See `compress` for the rest.
    """

    _reader: io.BufferedReader | None = None
    _writer: FileWriter | None = None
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
        action = mode.removesuffix("b")
        if action not in ("r", "w", "x", "a"):
            raise ValueError(
                f"mode must be 'r', 'w', 'x' or 'a', with or without 'b', not {mode!r}"
            )
        level = check_level(level)
        resources = resources_with(threads, memory_limit, base, resolve_model(model), embed_model)
        self._resources = resources
        if action != "r":  # These must fail before an existing file is emptied.
            resources.base.check_useful()
            if embed_model:
                embeddable_file(resources.model)
        self.mode = "rb" if action == "r" else "wb"
        if isinstance(filename, str | bytes | os.PathLike):
            if action != "r":
                resources.refuse_as_output(filename)
            path, buffering = os.fspath(filename), -1 if action == "r" else 0
            self._file = self._own_file = builtins.open(path, action + "b", buffering)  # noqa: PTH123, SIM115
        elif hasattr(filename, "read" if action == "r" else "write"):
            self._file = filename
        else:
            raise TypeError(f"expected a path or a binary file, not {type(filename).__name__}")
        name = getattr(self._file, "name", None)
        name = os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else None
        self._subject = quoted(name)
        try:
            if action == "r":
                stream = FileReader(self._file, name, resources)
                self._reader = io.BufferedReader(stream, _BUFFER_SIZE)
            else:
                shared = bool(self._own_file) or "a" in str(getattr(self._file, "mode", ""))
                writer = FileWriter(self._file, level, resources, shared=shared)
                if action == "a":
                    with writer.between_frames():
                        self._check_earlier_frames(name)
                self._writer, _writing[self] = writer, None
        except BaseException:
            self.close()
            raise

    def _check_earlier_frames(self, name: str | None) -> None:
        file = self._file
        seekable = isinstance(file, io.IOBase) and file.seekable()
        if name and self._is_at(Path(name)):  # fsspec calls even a write-only file readable.
            if seekable and file.readable():
                file.seek(0, io.SEEK_END)
            with Path(name).open("rb") as earlier:
                _check_appendable(earlier, name)
        elif seekable and file.readable():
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

    @within_memory
    def read(self, size: int | None = -1) -> bytes:
        return self._reading().read(size)

    @within_memory
    def read1(self, size: int = -1) -> bytes:
        return self._reading().read1(size)

    @within_memory
    def readinto(self, buffer: "WriteableBuffer") -> int:
        return self._reading().readinto(buffer)

    def readline(self, size: int | None = -1) -> bytes:
        return self._line(self._reading().readline, size)

    def readlines(self, hint: int | None = -1) -> list[bytes]:
        return self._lines(super().readlines, hint)

    @within_memory
    def peek(self, size: int = 0) -> bytes:
        """Some of the next bytes, without moving on. It is empty only at the end."""
        return self._reading().peek(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move in the decompressed data. The next read decodes only the blocks that it needs."""
        return self._reading().seek(offset, whence)

    def tell(self) -> int:
        return self._writer.position if self._writer else self._reading().tell()

    @within_memory
    def write(self, data: ReadableBuffer) -> int:
        view = byte_view(data)
        if not (writer := self._writer):
            self._check_open()
            raise io.UnsupportedOperation("the file is not open for writing")
        writer.write(view)
        return len(view)

    @within_memory
    def flush(self) -> None:
        """End the frame, so that the file is complete as it stands. More data starts a new one."""
        self._check_open()
        if writer := self._writer:
            writer.flush()

    @within_memory
    def close(self) -> None:
        stream = self._writer or self._reader
        try:
            if stream:
                stream.close()
        finally:
            self._writer = self._reader = None
            super().close()
            if self._own_file:
                self._own_file.close()

    @within_memory
    def _line(self, readline: Callable[[int], AnyStr], size: int | None) -> AnyStr:
        too_long = self._resources.memory_limit + 1
        line = readline(too_long if size is None or not 0 <= size < too_long else size)
        if len(line) == too_long:
            self._refuse("a line")
        return line

    @within_memory
    def _lines(self, readlines: Callable[[int], list[AnyStr]], hint: int | None) -> list[AnyStr]:
        too_long = self._resources.memory_limit + 1
        lines = readlines(hint if hint and 0 < hint < too_long else too_long)
        if sum(map(len, lines)) >= too_long:
            self._refuse("the list of lines")
        return lines

    def _refuse(self, what: str) -> NoReturn:
        limit = size_text(self._resources.memory_limit)
        with naming(self._subject):
            raise LimitError(f"{what} is over the memory limit of {limit}; read it in parts")

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")

    def _reading(self) -> io.BufferedReader:
        if self._reader is None:
            self._check_open()
            raise io.UnsupportedOperation("the file is not open for reading")
        return self._reader


class _TextReader(io.TextIOWrapper):
    """Holds lines to the memory limit, counted in characters."""

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        return cast(KraftFile, self.buffer)._line(super().readline, size)

    def readlines(self, hint: int = -1) -> list[str]:  # type: ignore[override]
        return cast(KraftFile, self.buffer)._lines(super().readlines, hint)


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
    wrapper = _TextReader if binary.readable() else io.TextIOWrapper
    # Text that waited in the wrapper would be accepted without a frame to show for it.
    return wrapper(cast(Any, binary), encoding, errors, newline, write_through=True)
