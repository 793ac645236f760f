"""The members of a compressed tar, from its index or else from its headers."""

import contextlib
import io
import os
import tarfile
from collections import deque
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any, cast

from kraft.api.buffers import within_memory
from kraft.container.index import BlockMap
from kraft.container.members import indexed_members
from kraft.container.resources import Resources
from kraft.container.transport import FileInput
from kraft.errors import MissingMemberError, NotTarError
from kraft.formats import tar
from kraft.formats.regions import Member, Peek, events, nothing_inside
from kraft.formats.tar import TarMember
from kraft.support.text import naming, quoted

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

    from kraft.api.bases import BasePath
    from kraft.api.files import PathOrFile
    from kraft.api.models import ModelSource

# What `tarfile` raises on headers that are forged.
_TAR_FAULTS = tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError
_LONGEST_HEADERS = 1 << 26


def read_index(archive: IO[bytes], resources: Resources) -> Iterator[TarMember] | None:
    """Leaves the file where it was."""
    source = FileInput(archive)
    members = indexed_members(BlockMap(source), resources)
    source.seek(0)
    return members


def scan(content: IO[bytes], start: int = 0) -> Iterator[TarMember]:
    """The members from the header at `start` on. The caller may move in the file between them."""
    found: deque[TarMember] = deque()
    contents, position = tar.Contents(found.append), start

    def read(peek: Peek) -> bytes:
        nonlocal position
        position = peek.start
        return peek.read(content)

    for _ in events(tar.parse_stream(Member(start), nothing_inside, contents), read):
        while found:
            yield found.popleft()
    yield from found
    if contents.end is None and position == 0:
        raise NotTarError("it holds no tar, and so no members; restore it with kraft -d")
    if contents.end is None or not read(Peek(contents.end - 1, contents.end)):
        raise NotTarError(
            "the tar inside is cut short or damaged, and was so before it was compressed; "
            "`tar -I kraft -xif` may get more out of it"
        )


def parts_of(name: str) -> tuple[str, ...]:
    """The steps of a member's path, so that `./a//b/` and `/a/b` both stand for `a/b`."""
    return tuple(part for part in name.split("/") if part not in ("", "."))


@contextlib.contextmanager
def _tar_faults() -> Iterator[None]:
    try:
        yield
    except _TAR_FAULTS as error:
        raise NotTarError(f"the tar inside is cut short or damaged ({error}); try tar") from None


class _Bounded:
    """Keeps `tarfile` from allocating whatever size a header declares."""

    def __init__(self, content: IO[bytes]) -> None:
        self._content = content

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _LONGEST_HEADERS:
            raise ValueError("a header is too long")
        return self._content.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)


class MemberData(io.RawIOBase):
    """The bytes of a file in a tar, with its holes filled in. `closing` is closed with it."""

    def __init__(self, content: IO[bytes], member: TarMember) -> None:
        self.name, self.closing = member.name, contextlib.ExitStack()
        content.seek(member.offset)
        with _tar_faults():
            archive = tarfile.TarFile(fileobj=cast(Any, _Bounded(content)), encoding="utf-8")
            info = archive.next()
            listed = parts_of(member.name), member.size
            is_file = info and (info.isreg() or info.type not in tarfile.SUPPORTED_TYPES)
            if not info or not is_file or (parts_of(info.name), info.size) != listed:
                raise ValueError("a header differs from what was listed")
            self._data = cast(IO[bytes], archive.extractfile(info))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._data.seek(offset, whence)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        with memoryview(buffer) as view, view.cast("B") as target, _tar_faults():
            part = self._data.read(min(len(target), _LONGEST_HEADERS))
            target[: len(part)] = part
        return len(part)

    def close(self) -> None:
        super().close()
        self.closing.close()


class _Archive:
    """Opens the decoder only when it is needed, since the index loads no kernel."""

    def __init__(
        self,
        source: "PathOrFile",
        stack: contextlib.ExitStack,
        threads: int | None,
        memory_limit: int | None,
        base: "BasePath",
        model: "ModelSource",
    ) -> None:
        self._stack, self._options, self._model = stack, (threads, memory_limit, base), model
        self._content: IO[bytes] | None = None
        self._limits = Resources(threads, memory_limit)
        self.name = quoted(source)
        file = stack.enter_context(open(cast(str, source), "rb")) if self.name else source  # noqa: PTH123, SIM115
        self._file = cast(IO[bytes], file)

    def content(self) -> IO[bytes]:
        from kraft.api.bases import resources_with
        from kraft.api.file_reader import FileReader
        from kraft.api.models import resolve_model

        if self._content is None:
            resources = resources_with(*self._options, resolve_model(self._model))
            reader = FileReader(self._file, None, resources)
            self._content = self._stack.enter_context(io.BufferedReader(reader))
        return self._content

    def members(self) -> Iterator[TarMember]:
        return read_index(self._file, self._limits) or scan(self.content())


@within_memory
def list_members(
    archive: "PathOrFile",
    *,
    model: "ModelSource" = None,
    base: "BasePath" = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> list[TarMember]:
    """The members of a compressed tar, in its order.

    Each has `name`, `type`, `size`, `mode`, `mtime`, `link` and `offset`. Only the archive's index
    is read. Without one, the tar is scanned, which needs its model and its base.
    """
    with contextlib.ExitStack() as stack:
        opened = _Archive(archive, stack, threads, memory_limit, base, model)
        with naming(opened.name):
            return list(opened.members())


def _file_named(members: Iterator[TarMember], name: str) -> TarMember:
    """The last of that name, as extracting would leave it. A hard link leads to an earlier one."""
    wanted, found = parts_of(name), None
    for member in reversed(list(members)):
        if wanted and wanted[-1] in member.name and parts_of(member.name) == wanted:
            if (found := member).type != "hardlink":
                break
            wanted = parts_of(member.link)
    if found and found.type == "file":
        return found
    what = f"is a {found.type}, not a file" if found else "is no member"
    raise MissingMemberError(f"{name!r} {what}; kraft.list_members has the names and types")


@within_memory
def open_member(
    archive: "PathOrFile",
    name: str | os.PathLike[str],
    *,
    model: "ModelSource" = None,
    base: "BasePath" = None,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> io.BufferedReader:
    """A file in a compressed tar, open for reading and seeking. Only its blocks are decoded."""
    with contextlib.ExitStack() as stack:
        opened = _Archive(archive, stack, threads, memory_limit, base, model)
        with naming(opened.name):
            member = _file_named(opened.members(), os.fspath(name))
            data = MemberData(opened.content(), member)
        data.closing = stack.pop_all()
        return io.BufferedReader(data)
