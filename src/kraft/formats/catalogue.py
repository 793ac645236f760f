"""Find the tensors of a seekable file, reading as little of it as its format allows."""

import contextlib
import dataclasses
import functools
import io
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, cast

from kraft.formats import zip as zips
from kraft.formats.pytorch import Storages, views_of
from kraft.formats.recognise import SIGNATURE_BYTES, format_of, recognise
from kraft.formats.regions import LONGEST, UNKNOWN_END, Member, Parser, Peek, events, result_of
from kraft.formats.slabs import Slab
from kraft.formats.tensors import Tensor
from kraft.models.tensors.elements import ELEMENTS

_DEEPEST = 4
_PICKLE = re.compile(r"(?P<root>(.*/)?)(?P<stem>data|constants)\.pkl")


def _tensors(parser: Parser[int], file: IO[bytes]) -> Iterator[Tensor]:
    found = events(parser, lambda peek: peek.read(file))
    return (each.tensor for each in found if isinstance(each, Slab) and not each.offset)


def _format(file: IO[bytes]) -> str | None:
    file.seek(0)
    return format_of(file.read(SIGNATURE_BYTES))


class _Window(io.RawIOBase):
    """A member of an archive as a file of its own."""

    def __init__(self, file: IO[bytes], member: Member) -> None:
        self._file, self._member, self._position = file, member, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = 0, self._position, self._member.stop - self._member.start
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = min(self._member.start + self._position, self._member.stop)
        stop = self._member.stop if size < 0 else min(start + size, self._member.stop)
        self._position += len(data := Peek(start, stop).read(self._file))
        return data


def _window(file: IO[bytes], member: Member) -> IO[bytes]:
    return cast(IO[bytes], _Window(file, member))


def _directory(file: IO[bytes], archive: Member) -> list[tuple[str, Callable[[], Member | None]]]:
    """For each stored member of a zip, a function that reads its local header to locate it."""

    def locate(info: zipfile.ZipInfo) -> Member | None:
        header = zips.read_entry(archive, archive.start + info.header_offset)
        if not (entry := result_of(header, lambda peek: peek.read(file))):
            return None
        start = entry.content.start
        return archive.inner(start, start + info.compress_size, info.filename)

    try:
        with zipfile.ZipFile(_window(file, archive)) as directory:
            members = directory.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return []
    stored = (x for x in members if x.compress_type == zips.STORED and x.header_offset >= 0)
    return [(info.filename, functools.partial(locate, info)) for info in stored]


def tensors_of(file: IO[bytes]) -> Iterator[Tensor]:
    """The stretches of a file that tensors fill. The caller may move in the file between them.

    Decoding a delta finds its base's tensors here. Parsers may learn to find more, but a tensor
    that one release found must keep its start and size in every later one.
    """
    whole = Member(0, file.seek(0, io.SEEK_END))
    if _format(file) != "zip":
        yield from _tensors(recognise(whole), file)
        return
    storages = Storages()
    for member in filter(None, (locate() for _, locate in _directory(file, whole))):
        if not storages.knows(member):
            yield from _tensors(recognise(member), file)
        elif member.name.endswith(".pkl"):
            yield from _tensors(storages.parse(member), file)
        else:
            yield from storages.views_in(member)


def _named_in_zip(
    file: IO[bytes], archive: Member, name: str | None, locate: bool
) -> Iterator[Tensor]:
    """The directory leads to the member that holds `name`, past those before it."""
    directory = dict(_directory(file, archive))

    def find(path: str) -> Member | None:
        return directory[path]() if path in directory else None

    def content(path: str) -> bytes:
        return _window(file, member).read(LONGEST) if (member := find(path)) else b""

    # TorchScript has a second pickle, and writes both after their storages.
    pickles = [each for each in map(_PICKLE.fullmatch, directory) if each]
    folders = tuple(f"{each['root']}{each['stem']}/" for each in pickles)
    for pickle, folder in zip(pickles, folders, strict=True):
        big_endian = content(pickle["root"] + "byteorder") == b"big"
        for view in views_of(content(pickle.string)):
            own = view.name if pickle["stem"] == "data" else f"constants.{view.name}"
            if name not in (None, own):
                continue
            view = dataclasses.replace(view, name=own, big_endian=big_endian)
            if not locate or view.dtype not in ELEMENTS:
                yield view
            elif (
                member := find(folder + view.storage)
            ) and view.stop <= member.stop - member.start:
                yield view.moved(member.start)
            else:
                yield view.moved(UNKNOWN_END)
    for path in sorted(directory, key=lambda path: path != f"{name}.npy"):
        if not path.startswith(folders) and (member := find(path)):
            yield from _named(file, member, name, locate)


def _named(file: IO[bytes], member: Member, name: str | None, locate: bool) -> Iterator[Tensor]:
    kind = _format(window := _window(file, member))
    if kind not in ("zip", "tar"):
        # Parsers leave out what a cut file lacks, which must not pass for the whole checkpoint.
        uncut = Member() if locate and name is None and not member.depth else member
        found = _tensors(recognise(uncut), file)
        yield from (x for x in found if name in (None, x.name))
    elif member.depth < _DEEPEST and kind == "zip":
        yield from _named_in_zip(file, member, name, locate)
    elif member.depth < _DEEPEST:
        window.seek(0)
        with contextlib.suppress(tarfile.TarError), tarfile.open(None, "r:", window) as archive:
            for info in archive:
                if archive.offset <= info.offset:  # a negative size, on which tarfile may loop
                    return
                if info.isfile() and not info.issparse():
                    start = member.start + info.offset_data
                    inner = member.inner(start, start + info.size, info.name)
                    yield from _named(file, inner, name, locate)


def named_tensors(file: IO[bytes], name: str | None = None, *, locate: bool) -> Iterator[Tensor]:
    """Each tensor as its framework loads it, or each with this `name`.

    Their starts are right only with `locate`. One whose bytes are missing then lies past the end.
    """
    return _named(file, Member(0, file.seek(0, io.SEEK_END)), name, locate)
