"""`kraft -a`: write a folder as a pax tar, in the order that compresses best."""

import contextlib
import functools
import hashlib
import itertools
import os
import re
import stat
import sys
import tarfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import xxhash

from kraft.cli.display import Display
from kraft.cli.sources import RefusedError, SkipError, reporting
from kraft.cli.targets import named_folder
from kraft.container.transport import FileInput
from kraft.encoder.writer import FrameWriter
from kraft.formats.tar import RECORD, text_of
from kraft.support.permissions import plain_mode

_CHUNK = 1 << 20
_SMALLEST_DUPLICATE, _SAMPLE = 1 << 10, 1 << 12
_EXTENSION = re.compile(r"\.([^./]*[^./\d][^./]*)[.\d]*$")
"""That of `libz.so.1.2` is `so`."""
_LONGEST_LINK = 4096
_ENDING = tarfile.RECORDSIZE
_READABLE, _READABLE_FILE = 0o055, 0o044
_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
    stat.S_IFCHR: tarfile.CHRTYPE,
    stat.S_IFBLK: tarfile.BLKTYPE,
}
# A file may have become a link or a pipe since it was listed.
_OPEN_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)

# Files lie out of their folders' order, so a folder comes after them: tar gives it its mode and
# its time when it has passed it. But a private folder must exist before its files do. It starts a
# *section*, which holds all that lies below it.
_OWN_FOLDER, _FILES, _SECTIONS, _OTHERS = range(4)


@dataclass(slots=True)
class _Entry:
    path: str
    name: str
    size: int
    section: tuple[Any, ...]
    place: tuple[Any, ...]
    duplicates: "_Duplicates | None" = None

    @property
    def most_bytes(self) -> int:
        """In the tar. A link's target is not known yet."""
        link = _LONGEST_LINK if self.place[0] == _OTHERS else 0
        return self.size + 4 * RECORD + 4 * len(self.name) + link


@dataclass(slots=True)
class _Duplicates:
    """Files that seem equal. Their chunks are compared by hash as they are written."""

    place: tuple[Any, ...]
    chunks: dict[bytes, tuple[int, int]]
    """The position of each, and how far from there it can be copied."""
    last_start: int = 0


@functools.cache
def _owner_names(user: int, group: int) -> tuple[str, str]:
    names = ["", ""]
    if sys.platform != "win32":
        import grp
        import pwd

        with contextlib.suppress(KeyError):
            names[0] = pwd.getpwuid(user).pw_name
        with contextlib.suppress(KeyError):
            names[1] = grp.getgrgid(group).gr_name
    return names[0], names[1]


def _info(name: str, status: os.stat_result, mode: int) -> tarfile.TarInfo:
    """Times are whole seconds, as in GNU tar, since a fraction takes a second header."""
    if (kind := _TYPES.get(stat.S_IFMT(status.st_mode))) is None:
        raise SkipError("a tar cannot hold a socket")
    info = tarfile.TarInfo(text_of(os.fsencode(name)))
    info.type, info.mode, info.mtime = kind, mode, status.st_mtime_ns // 10**9
    info.uid, info.gid = status.st_uid, status.st_gid
    info.uname, info.gname = _owner_names(status.st_uid, status.st_gid)
    if kind in (tarfile.CHRTYPE, tarfile.BLKTYPE):
        info.devmajor, info.devminor = os.major(status.st_rdev), os.minor(status.st_rdev)
    return info


def _open(path: str) -> IO[bytes]:
    return open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | _OPEN_FLAGS))


def _sample(entry: _Entry) -> tuple[int, int] | None:
    """What equal files share, and few others do."""
    with contextlib.suppress(OSError), _open(entry.path) as file:
        digest = xxhash.xxh3_64(file.read(_SAMPLE) or b"")
        if entry.size > _SAMPLE:
            file.seek(entry.size - _SAMPLE)
            digest.update(file.read(_SAMPLE))
        return entry.size, digest.intdigest()
    return None


class Folder:
    """Lists all below a folder at once. What cannot be read is named, and left out.

    Attributes:
        size: about that of the tar.
        is_public: whether anyone may read all that it holds.
    """

    def __init__(self, top: Path, display: Display) -> None:
        self._display, self.is_public, self.written = display, True, 0
        if not stat.S_ISDIR((status := top.stat()).st_mode):
            raise RefusedError("-a takes a folder; leave it out to compress a file")
        os.scandir(top).close()  # Or -f would replace a good archive with an empty one.
        with display.working(str(top), None, in_bytes=False):
            entries = list(self._walk(top, status))
            self._entries = _in_order(entries)
        self.size = sum(RECORD + each.size + -each.size % RECORD for each in entries)
        self._outputs: list[os.stat_result] = []
        self._linked: dict[tuple[int, int], str] = {}

    def _walk(self, top: Path, status: os.stat_result) -> Iterator[_Entry]:
        # The final dot follows a link that the user named.
        path, name = os.path.join(top, "."), named_folder(top).name or "."  # noqa: PTH118
        yield _Entry(path, name, 0, (), (_OWN_FOLDER,))
        waiting = [(str(top), name, tuple[Any, ...](), plain_mode(path, status) & _READABLE)]
        inodes = set[tuple[int, int]]()
        while waiting:
            folder, prefix, section, access = waiting.pop()
            self.is_public &= access == _READABLE
            for child, status, mode in self._children(folder):
                path, name = child.path, f"{prefix}/{child.name}"
                steps = name.replace("/", "\0")  # So that all below a folder sorts right after it.
                if stat.S_ISREG(mode):
                    self.is_public &= mode & _READABLE_FILE == _READABLE_FILE
                    extension = _EXTENSION.search(child.name)
                    kind = extension[1].lower() if extension else ""
                    inode = status.st_dev, status.st_ino
                    size = 0 if inode in inodes else status.st_size
                    inodes.update([inode] * (status.st_nlink > 1))
                    yield _Entry(path, name, size, section, (_FILES, kind, steps))
                elif not stat.S_ISDIR(mode):
                    yield _Entry(path, name, 0, section, (_OTHERS, steps))
                elif mode & access == access:
                    yield _Entry(path, name, 0, section, (_OTHERS, steps))
                    waiting.append((path, name, section, access))
                else:
                    yield _Entry(path, name, 0, own := (*section, _SECTIONS, name), (_OWN_FOLDER,))
                    waiting.append((path, name, own, mode & access))

    def _children(self, folder: str) -> list[tuple[os.DirEntry[str], os.stat_result, int]]:
        found = []
        with reporting(folder, self._display), os.scandir(folder) as children:
            for child in children:
                with reporting(child.path, self._display):
                    status = child.stat(follow_symlinks=False)
                    found.append((child, status, plain_mode(child.path, status)))
        return found

    def leave_out(self, output: IO[bytes] | None, replaced: Path | None) -> None:
        """An archive that lies in its own folder holds neither itself nor its last version."""
        self._outputs += [os.fstat(output.fileno())] if output else []
        self._outputs += [replaced.stat()] if replaced else []

    def write_to(self, writer: FrameWriter) -> None:
        starts = itertools.accumulate((each.most_bytes for each in self._entries), initial=0)
        for entry, start in zip(self._entries, starts, strict=False):
            with contextlib.ExitStack() as stack:
                opened = None
                with reporting(entry.path, self._display):
                    opened = self._open_entry(entry, stack)
                if opened:  # A fault of the writer concerns the whole archive, so it is not caught.
                    self._add(entry, *opened, writer, start)
        self._write(writer, bytes(2 * RECORD + -(self.written + 2 * RECORD) % _ENDING))

    def _open_entry(
        self, entry: _Entry, stack: contextlib.ExitStack
    ) -> tuple[tarfile.TarInfo, os.stat_result, IO[bytes] | None] | None:
        file = stack.enter_context(_open(entry.path)) if entry.place[0] == _FILES else None
        status = os.fstat(file.fileno()) if file else os.lstat(entry.path)
        if any(os.path.samestat(status, each) for each in self._outputs):
            self._display.detail(f"{entry.path}: left out, because it is the archive")
            return None
        info = _info(entry.name, status, plain_mode(file.fileno() if file else entry.path, status))
        if info.isreg() != bool(file):
            raise RefusedError("it was replaced while the folder was read, so it is left out")
        if file and self.is_public and info.mode & _READABLE_FILE != _READABLE_FILE:
            raise RefusedError("it became private while the folder was read, so it is left out")
        if info.issym():
            info.linkname = text_of(os.readlink(os.fsencode(entry.path)))  # noqa: PTH115
        elif file and status.st_nlink > 1:
            first = self._linked.setdefault((status.st_dev, status.st_ino), info.name)
            if first != info.name:
                info.type, info.linkname, file = tarfile.LNKTYPE, first, None
        info.size = status.st_size if file else 0
        return info, status, file

    def _add(
        self,
        entry: _Entry,
        info: tarfile.TarInfo,
        status: os.stat_result,
        file: IO[bytes] | None,
        writer: FrameWriter,
        planned_start: int,
    ) -> None:
        self._write(writer, info.tobuf(tarfile.PAX_FORMAT, "utf-8"))
        if not file:
            return
        reach = entry.duplicates.last_start - planned_start if entry.duplicates else 0
        for chunk in self._chunks(entry.path, file, status):
            if entry.duplicates:
                self._deduplicate(chunk, entry.duplicates, reach, writer)
            self._write(writer, chunk)
        self._write(writer, bytes(-info.size % RECORD))

    def _chunks(self, path: str, file: IO[bytes], before: os.stat_result) -> Iterator[bytes]:
        """As many bytes as the header has promised, with zeros for those that cannot be read."""
        source, fault = FileInput(file), ""
        for start in range(0, before.st_size, _CHUNK):
            size, chunk = min(_CHUNK, before.st_size - start), b""
            try:
                chunk = b"" if fault else source.read(size)
            except OSError as error:
                fault = error.strerror or str(error)
            fault = fault or "it was cut short while it was read" * (len(chunk) < size)
            yield chunk.ljust(size, b"\0")
        after = os.fstat(file.fileno())
        if fault:
            self._display.error(f"{path}: {fault}; zeros stand for it from byte {source.offset} on")
        elif (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            self._display.error(f"{path}: it changed while it was read, so its copy may be unsound")

    def _deduplicate(self, chunk: bytes, own: _Duplicates, reach: int, writer: FrameWriter) -> None:
        start, digest = self.written, hashlib.sha256(chunk).digest()
        source, limit = own.chunks.get(digest, (0, 0))
        if source and start - source <= limit:
            writer.repeats.add_copy(start, start + len(chunk), start - source)
        elif reach:
            own.chunks[digest] = start, reach
            writer.repeats.add_source(start, start + len(chunk), reach)

    def _write(self, writer: FrameWriter, data: bytes) -> None:
        writer.write(memoryview(data))
        self.written += len(data)


def _in_order(entries: list[_Entry]) -> list[_Entry]:
    """Files of one extension adjoin, so that they share a model. Equal ones follow the first."""
    entries.sort(key=lambda each: each.section + each.place)
    sizes, found = Counter(each.size for each in entries), dict[object, _Duplicates]()
    for entry in entries:
        if entry.size >= _SMALLEST_DUPLICATE and sizes[entry.size] > 1 and (key := _sample(entry)):
            entry.duplicates = found.setdefault(key, _Duplicates(entry.place, {}))
    entries.sort(key=lambda each: each.section + (each.duplicates or each).place)
    start, counts = 0, Counter(id(each.duplicates) for each in entries)
    for entry in entries:
        if entry.duplicates and counts[id(entry.duplicates)] > 1:
            entry.duplicates.last_start = start + entry.most_bytes - entry.size
        else:
            entry.duplicates = None
        start += entry.most_bytes
    return entries
