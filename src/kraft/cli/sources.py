"""Which files the command takes."""

import contextlib
import os
import re
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kraft.cli.display import Display
from kraft.cli.options import STANDARD_STREAM, Options
from kraft.errors import KraftError

_PARTIAL = re.compile(r".+\.[0-9a-f]{8}\.partial", re.DOTALL)


class SkipError(Exception):
    """A file is left alone, and the command goes on with a warning."""


class RefusedError(Exception):
    """Going on with a file would be unsafe."""


@contextlib.contextmanager
def reporting(name: str, display: Display) -> Iterator[None]:
    """Turn a fault into a message about `name`, so that the next file still gets its turn."""
    try:
        yield
    except BrokenPipeError:
        raise
    except SkipError as reason:
        display.warning(f"{name}: skipped, because {reason}")
    except (KraftError, RefusedError) as error:
        display.error(f"{name}: {error}")
    except OSError as error:
        display.error(f"{error.filename or name}: {error.strerror or error}")
    except MemoryError:
        display.error(f"{name}: out of memory; use fewer threads (-T) or set a limit (-M)")


def partial_of(output: Path, settings: bytes) -> Path:
    """Where `--resume` keeps its progress. Blocks that other `settings` gave would not fit in."""
    return output.with_name(f"{output.name}.{zlib.crc32(settings):08x}.partial")


@dataclass(frozen=True)
class Source:
    """`path` is None for standard input. `folder` is its place below an output folder."""

    path: Path | None
    folder: Path = Path()

    @property
    def name(self) -> str:
        return str(self.path or "(stdin)")


def find_sources(options: Options, display: Display) -> list[Source]:
    """Every input, listed before any output is made so that none is taken for an input."""
    sources = []
    for name in options.files:
        if name == STANDARD_STREAM:
            sources.append(Source(None))
        elif not name:
            display.error("a file name is empty")
        elif options.recursive and os.path.isdir(name):  # noqa: PTH112 (Path.is_dir can raise)
            sources += _walk(Path(name), options, display)
        else:
            sources.append(Source(Path(name)))
    return sources


def _walk(top: Path, options: Options, display: Display) -> Iterator[Source]:
    """The regular files below `top` that the action applies to. Links are not followed."""
    links = []
    for folder, folders, names in os.walk(
        top, onerror=lambda error: display.error(f"{error.filename}: {error.strerror}")
    ):
        folders.sort()
        below = Path(top.resolve().name, Path(folder).relative_to(top))
        for path in (Path(folder, name) for name in sorted(names)):
            if bool(options.suffix_of(path.name)) != options.takes_archives:
                continue
            if options.resume and _PARTIAL.fullmatch(path.name) and options.suffix in path.name:
                continue
            if os.path.islink(path):  # noqa: PTH114 (Path.is_symlink can raise)
                links.append(path)
            elif os.path.isfile(path):  # noqa: PTH113
                yield Source(path, below)
            else:
                display.warning(f"{path}: skipped, because it is not a regular file")
    # An icon theme or a model's folder in a cache can hold hundreds.
    if links:
        others = f" and {len(links) - 1} more" * (len(links) > 1)
        display.warning(
            f"{links[0]}{others}: skipped, because -r follows no links; "
            "name the files themselves, or use -a"
        )


def open_source(source: Source, options: Options, *, removing: bool = False) -> IO[bytes]:
    if source.path is None:
        if options.takes_archives and os.isatty(0):
            raise RefusedError("compressed data is not read from a terminal; name a file")
        return open(0, "rb", 0, closefd=False)
    status = source.path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise SkipError("it is a folder; use -a for one archive of it, or -r for one of each file")
    names_output = options.action in ("compress", "decompress") and not (
        options.stdout or options.output
    )
    if not stat.S_ISREG(status.st_mode) and (names_output or removing):
        raise SkipError("it is not a regular file; use -c to read it")
    if removing and not options.force:
        if source.path.is_symlink() or status.st_nlink > 1:
            raise SkipError("it is a link, or has several; use -f, or leave out --rm")
        if status.st_mode & (stat.S_ISUID | stat.S_ISGID | stat.S_ISVTX):
            raise SkipError("its set-ID or sticky bit would be lost; use -f, or leave out --rm")
    return source.path.open("rb", 0)


@contextlib.contextmanager
def seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """`file`, or for a pipe a temporary copy of it."""
    if file.seekable():
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        yield copy
