"""Where each output goes, and when writing there is refused."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kraft.cli.lossy import is_lossy_archive, marked
from kraft.cli.options import SUFFIX, Options
from kraft.cli.sources import RefusedError, SkipError, Source, has_suffix
from kraft.container.index import BlockMap
from kraft.container.records import Buffer
from kraft.container.resources import Resources
from kraft.container.transport import FileInput, write_all
from kraft.errors import TruncatedError
from kraft.support.outputs import blaming, new_file


def _standard_output() -> IO[bytes]:
    return open(1, "wb", 0, closefd=False)


def print_text(text: str) -> None:
    with _standard_output() as output:
        write_all(output, text.encode(sys.getfilesystemencoding(), "backslashreplace"))


@dataclass(frozen=True)
class Target:
    """An open output. Without a `file`, the data is dropped."""

    name: str
    file: IO[bytes] | None
    replaces_exact: bool = False

    def refuse_lossy(self) -> None:
        """Raise unless an approximation may go here."""
        if self.replaces_exact:
            raise RefusedError(
                f"lossy data never replaces {self.name}, which may be exact; remove it first"
            )

    def write(self, part: Buffer) -> None:
        if self.file:
            with blaming(self.name):
                write_all(self.file, part)


class Targets:
    """The outputs of one run."""

    def __init__(self, options: Options, resources: Resources) -> None:
        self._options, self._resources = options, resources
        self._written: set[tuple[int, int]] = set()
        self._has_streamed = False

    @property
    def are_files(self) -> bool:
        """Whether a named input becomes a new regular file."""
        options = self._options
        stream = options.stdout or (options.output and _is_stream(Path(options.output)))
        return options.action != "test" and not stream

    def has_room(self, source: Source) -> bool:
        """Whether the output for `source` could be written just now. Only `open` is sure."""
        path = _output_path(source, self._options) if self.are_files else None
        return not path or self._options.force or not os.path.lexists(path)

    @contextlib.contextmanager
    def open(self, source: Source, status: os.stat_result, *, sync: bool) -> Iterator[Target]:
        """The output for `source`, whose open file has `status`."""
        if self._options.action == "test":
            yield Target("(nothing)", None)
            return
        path = _output_path(source, self._options)
        existing = _status(path) if path else os.fstat(1)
        stored = stat.S_ISREG(status.st_mode) or stat.S_ISBLK(status.st_mode)
        if existing and stored and os.path.samestat(existing, status):
            raise RefusedError("the output is the input itself; choose another output")
        self._resources.refuse_as_output(path or 1)
        if not path or not self.are_files:
            if existing and self._options.action == "compress" and not self._has_streamed:
                _refuse_after_a_cut(existing)
            self._has_streamed = True
            with self._open_stream(path) as stream:
                yield Target(str(path or "(stdout)"), stream)
            return
        self._check_free(path, existing)
        if self._options.output_dir:
            path.parent.mkdir(parents=True, exist_ok=True)
        like = status if stat.S_ISREG(status.st_mode) else None
        with new_file(path, like, replace=self._options.force, sync=sync) as file:
            target = Target(str(path), file, bool(existing) and not is_lossy_archive(path))
            if self._options.is_lossy:
                target.refuse_lossy()
            yield target
        self._written.add(_identity(path.stat()))

    def _check_free(self, path: Path, existing: os.stat_result | None) -> None:
        if existing and _identity(existing) in self._written:
            raise RefusedError(f"{path} was just written from another input; rename one of them")
        if existing and stat.S_ISDIR(existing.st_mode):
            raise RefusedError(f"{path} is a folder; use --output-dir to write into it")
        if not self._options.force and os.path.lexists(path):
            raise RefusedError(f"{path} already exists; use -f to overwrite it")

    def _open_stream(self, path: Path | None) -> IO[bytes]:
        if path and path.is_block_device() and not self._options.force:
            raise RefusedError(f"{path} is a disk; use -f to overwrite it")
        stream = _standard_output() if not path or _is_standard_output(path) else path.open("wb", 0)
        if self._options.action == "compress" and stream.isatty():
            stream.close()
            raise RefusedError("compressed data is not written to a terminal; use > or -o")
        return stream


def _refuse_after_a_cut(output: os.stat_result) -> None:
    """No reader would get to what `>>` adds after an incomplete frame."""
    if not (stat.S_ISREG(output.st_mode) and output.st_size):
        return
    # The shell opened it for writing alone. Where it cannot be read again, nothing is known.
    with contextlib.suppress(OSError), Path("/proc/self/fd/1").open("rb") as file:
        if isinstance(fault := BlockMap(FileInput(file)).fault, TruncatedError):
            raise RefusedError(f"cannot append to the output, because {fault}")


def _output_path(source: Source, options: Options) -> Path | None:
    """The file to write, or None for standard output."""
    if options.output:
        return Path(options.output)
    if source.path is None and options.output_dir:
        raise RefusedError("it has no name for --output-dir to use; name the output with -o")
    if source.path is None or options.stdout:
        return None
    name = source.path.name
    if options.action == "compress":
        if has_suffix(name):
            raise SkipError(f"it already ends in {SUFFIX}; use -d to restore it")
        name = (marked(name) if options.is_lossy else name) + SUFFIX
    elif has_suffix(name):
        name = name[: -len(SUFFIX)]
        name = marked(name) if is_lossy_archive(source.path) else name
    else:
        raise SkipError(f"it does not end in {SUFFIX}; name the output with -o, or use -c")
    folder = Path(options.output_dir, source.folder) if options.output_dir else source.path.parent
    return folder / name


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ELOOP):
            return None
        raise


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _is_stream(path: Path) -> bool:
    """Whether `path` is a device, a pipe, or a link to the standard output such as /dev/stdout."""
    status = _status(path)
    if not status or stat.S_ISDIR(status.st_mode):
        return False
    return not stat.S_ISREG(status.st_mode) or _is_standard_output(path)


def _is_standard_output(path: Path) -> bool:
    return path.is_symlink() and os.path.samestat(path.stat(), os.fstat(1))
