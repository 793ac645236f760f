"""Where each output goes, and when writing there is refused."""

import contextlib
import errno
import functools
import itertools
import os
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

from kraft import __version__
from kraft.cli.options import Options
from kraft.cli.sources import RefusedError, SkipError, Source, partial_of
from kraft.container.index import BlockMap, fault_at_end
from kraft.container.records import Buffer
from kraft.container.resources import Resources
from kraft.container.transport import FileInput, write_all
from kraft.errors import TruncatedError
from kraft.support.outputs import blaming, new_file
from kraft.support.permissions import Permissions

if TYPE_CHECKING:
    from kraft.encoder.resuming import EarlierRun

_LOSSY_MARK = "lossy"
_ZERO_PAGE = bytes(4096)


def standard_output() -> IO[bytes]:
    return open(1, "wb", 0, closefd=False)


def print_text(text: str) -> None:
    with standard_output() as output:
        write_all(output, text.encode(sys.getfilesystemencoding(), "backslashreplace"))


def _write_sparse(file: IO[bytes], part: Buffer) -> None:
    """Write at the end of `file`, with a hole for each page of zeros."""
    view, page, start, done = memoryview(part), len(_ZERO_PAGE), file.tell(), 0
    for at, stop in itertools.pairwise(
        [0, *range(page - start % page, len(view), page), len(view)]
    ):
        if at < stop and not view[at] and _ZERO_PAGE.startswith(view[at:stop]):
            if at > done:
                file.seek(start + done)
                write_all(file, view[done:at])
            done = stop
    if done:
        file.seek(start + done)
        file.truncate()
    write_all(file, view[done:])


def _takes_holes(stream: IO[bytes]) -> bool:
    """Whether seeking skips no old bytes, and no other process is likely to append meanwhile."""
    status = os.fstat(stream.fileno())
    if os.name != "posix" or not stat.S_ISREG(status.st_mode) or stream.tell() != status.st_size:
        return False
    import fcntl

    return not fcntl.fcntl(stream, fcntl.F_GETFL) & os.O_APPEND


@dataclass(frozen=True)
class Target:
    """An open output. Without a `file`, the data is dropped."""

    name: str
    file: IO[bytes] | None
    sparse: bool = False
    replaces_exact: bool = False
    earlier: "EarlierRun | None" = None
    """With `--resume`, what the file holds already."""

    def refuse_lossy(self) -> None:
        """Raise unless an approximation may go here."""
        if self.replaces_exact:
            raise RefusedError(
                f"lossy data never replaces {self.name}, which may be exact; remove it first"
            )

    def write(self, part: Buffer) -> None:
        with blaming(self.name):
            if self.earlier:
                self.earlier.write(part)
            elif self.file:
                (_write_sparse if self.sparse else write_all)(self.file, part)


class Targets:
    """The outputs of one run."""

    def __init__(self, options: Options, resources: Resources) -> None:
        self._options, self._resources = options, resources
        self._written: set[tuple[int, int]] = set()
        self._has_streamed = False
        self._new_folders: dict[Path, Permissions] = {}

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

    def existing(self, source: Source) -> Path | None:
        """The regular file that has the name of the output for `source`, if there is one."""
        path = _output_path(source, self._options) if self.are_files else None
        return path if path and path.is_file() else None

    @contextlib.contextmanager
    def open(
        self, source: Source, opened: int | Path, *, sync: bool = False, public: bool = False
    ) -> Iterator[Target]:
        """The output for `source`, which is `opened`. A `public` folder holds nothing private."""
        status, restoring = os.stat(opened), self._options.action == "decompress"  # noqa: PTH116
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
            if self._options.resume:
                raise RefusedError("--resume needs a regular file as its output; name one with -o")
            if existing and self._options.action == "compress" and not self._has_streamed:
                _refuse_after_a_cut(existing)
            self._has_streamed = True
            with self._open_stream(path) as stream:
                yield Target(str(path or "(stdout)"), stream, restoring and _takes_holes(stream))
            return
        self._check_free(path, existing)
        if self._options.output_dir:
            self._mirror_folders(source, Path(self._options.output_dir))
        with self._new_file(path, source, opened, sync, public) as file:
            replaces_exact = bool(existing) and not _is_lossy_archive(path)
            target = Target(str(path), file, restoring, replaces_exact)
            if self._options.resume:
                from kraft.encoder.resuming import EarlierRun

                target = replace(target, earlier=EarlierRun(file))
            if self._options.is_lossy:
                target.refuse_lossy()
            yield target
        self._written.add(_identity(path.stat()))

    def finish(self) -> None:
        """Give the new folders their permissions. Until now they were private and writable."""
        for folder, permissions in reversed(self._new_folders.items()):
            if os.name == "posix":
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                permissions.give_to(descriptor)
                os.close(descriptor)

    def _mirror_folders(self, source: Source, mirror: Path) -> None:
        mirror.mkdir(parents=True, exist_ok=True)
        names = source.folder.parts
        originals = source.path.parents[: len(names)] if source.path else ()
        for name, original in zip(names, reversed(originals), strict=True):
            if (mirror := mirror / name) in self._new_folders:
                continue
            wanted = Permissions.of(original)
            if not mirror.is_dir():
                mirror.mkdir(0o700)
                self._new_folders[mirror] = wanted
            else:
                wanted.narrow(mirror)

    def _new_file(
        self, path: Path, source: Source, opened: int | Path, sync: bool, public: bool
    ) -> contextlib.AbstractContextManager[IO[bytes]]:
        """A file that nobody can read who cannot read the input."""
        status, is_page = os.stat(opened), self._options.action == "explain"  # noqa: PTH116
        partial = partial_of(path, self._settings()) if self._options.resume else None
        create = functools.partial(
            new_file, path, replace=self._options.force, sync=sync, partial=partial
        )
        if not stat.S_ISREG(status.st_mode):
            # What the shell pipes in is as open as the user's umask says, but a disk is not.
            guarded = (bool(source.path) and not public) or stat.S_ISBLK(status.st_mode)
            return create(None, private=is_page or guarded)
        like = Permissions.of(opened)
        if is_page:
            return create(replace(like, mode=like.mode & 0o666))
        return create(like, times_ns=(status.st_atime_ns, status.st_mtime_ns))

    def _settings(self) -> bytes:
        """All that the blocks of an archive depend on, beside the data."""
        model, bases = self._resources.model, map(Path.stat, self._resources.base.files)
        versions = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in bases]
        return repr([__version__, self._options.level, model and model.id, versions]).encode()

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
        stream = standard_output() if not path or _is_standard_output(path) else path.open("wb", 0)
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
        if isinstance(fault := fault_at_end(FileInput(file)), TruncatedError):
            raise RefusedError(f"cannot append to the output, because {fault}")


def _output_path(source: Source, options: Options) -> Path | None:
    """The file to write, or None for standard output."""
    if options.output:
        return Path(options.output)
    if source.path is None and options.output_dir:
        raise RefusedError("it has no name for --output-dir to use; name the output with -o")
    if source.path is None or options.stdout:
        return None
    path = named_folder(source.path) if options.archive else source.path
    name, suffix = path.name, options.suffix_of(path.name)
    if options.archive:
        if not name:
            raise RefusedError("it has no name for its archive to take; give one with -o")
        name += f".tar{options.suffix}"
    elif options.action == "compress":
        if suffix:
            raise SkipError(f"it already ends in {suffix}; use -d to restore it")
        name = (_marked_lossy(name) if options.is_lossy else name) + options.suffix
    elif suffix:
        name = name[: -len(suffix)]
        name = _marked_lossy(name) if _is_lossy_archive(source.path) else name
    else:
        raise SkipError(f"it does not end in {options.suffix}; name the output with -o, or use -c")
    folder = Path(options.output_dir, source.folder) if options.output_dir else path.parent
    return folder / name


def named_folder(folder: Path) -> Path:
    """A path that ends with the name of `folder`, which `.` and `..` do not."""
    return folder.resolve() if folder.name in ("", "..") else folder


def _marked_lossy(name: str) -> str:
    """`model.lossy.safetensors` for `model.safetensors`, so that neither replaces the other."""
    path = Path(name)
    return name if _LOSSY_MARK in name.split(".")[1:] else f"{path.stem}.{_LOSSY_MARK}{path.suffix}"


def _is_lossy_archive(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return BlockMap(FileInput(file)).is_lossy()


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
