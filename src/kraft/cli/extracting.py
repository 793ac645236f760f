"""`kraft -x`: write the members of a tar below a folder, and nowhere else."""

import contextlib
import functools
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from kraft.api.members import MemberData, parts_of, read_index
from kraft.cli.display import Display
from kraft.cli.options import Options
from kraft.cli.recovering import RecoveringReader
from kraft.cli.sources import RefusedError, reporting, seekable
from kraft.cli.targets import Target, standard_output
from kraft.container.resources import Resources
from kraft.errors import BaseError, KraftError, ModelMismatchError
from kraft.formats.tar import TYPES, TarMember, bytes_of
from kraft.support.outputs import new_file, new_link

Parts = tuple[str, ...]

_CHUNK, _LONGEST_NAME = 1 << 20, 1 << 15
_TRUSTED = "`tar -I kraft -xf` extracts it, if you trust the archive"


def _local(name: str) -> str:
    return os.fsdecode(bytes_of(name))


def _umask() -> int:
    os.umask(mask := os.umask(0o077))
    return mask


def _copy(content: IO[bytes], member: TarMember, target: Target) -> None:
    with MemberData(content, member) as data:
        shutil.copyfileobj(data, target, min(member.size, _CHUNK) or 1)


class _Tree:
    """The target folder. No link in it is ever followed, whether it was there or is a member."""

    def __init__(
        self, content: IO[bytes], archive: IO[bytes], options: Options, resources: Resources
    ) -> None:
        if not hasattr(tarfile, "data_filter"):
            raise RefusedError("-x needs Python 3.11.4 or later; use `tar -I kraft -xf`")
        self._content, self._archive = content, os.fstat(archive.fileno())
        self._force, self._resources, self._allowed = options.force, resources, 0o777 & ~_umask()
        self._top = Path(options.output_dir or "")
        is_new = not self._top.exists()
        self._top.mkdir(0o700, parents=True, exist_ok=True)
        self._folders: dict[Parts, bool] = {(): is_new}
        """Those that are known to be no links, and whether this run made them."""
        self._latest: dict[Parts, TarMember] = {}
        self._written: dict[Parts, TarMember] = {}
        self.lacks_headers = False
        """Whether a folder that no member describes may have been private."""

    def note(self, member: TarMember, parts: Parts) -> TarMember:
        """Take note of any member. For a hard link, returns the member that it stands for."""
        if member.type == "hardlink":
            member = self._latest.get(parts_of(member.link), member)
        self._latest[parts] = member
        return member

    def add(self, member: TarMember, parts: Parts, original: TarMember) -> None:
        self._filter(member, parts)
        if member.type == "directory":
            self._folder(parts)
            return
        if original.type not in ("file", "symlink"):
            raise RefusedError(f"it is a hard link to {member.link!r}, which is no earlier file")
        if original is not member and original.type == "symlink":
            self._filter(original._replace(name=member.name), parts)
        if self._written.get(parts) is original:
            return
        path = self._free_path(parts)
        source = parts_of(member.link) if member.type == "hardlink" else None
        if original.type == "symlink":
            self._check_way_up(parts, original.link)
            new_link(path, lambda link: link.symlink_to(_local(original.link)))
            _set_time(path, original)
        elif source and self._written.get(source) is original:
            new_link(path, functools.partial(os.link, self._path(source)))
        else:
            self._write_file(path, original)
        self._written[parts] = original

    def finish(self) -> None:
        """Give the new folders their modes and times. Until now they were private and writable."""
        for parts in (parts for parts, is_new in reversed(self._folders.items()) if is_new):
            path = self._path(parts)
            mode = self._mode_of(parts, 0o700 if self.lacks_headers else 0o777)
            if (member := self._latest.get(parts)) and member.type == "directory":
                _set_time(path, member)
            inherited = path.stat().st_mode & stat.S_ISGID
            path.chmod(mode & self._allowed | inherited)

    def _filter(self, member: TarMember, parts: Parts) -> None:
        if ".." in parts or (not parts and member.type != "directory"):
            raise RefusedError("refused, because its name does not lead into the target")
        if max(len(member.name), len(member.link)) > _LONGEST_NAME:
            raise RefusedError("refused, because no file system takes so long a name")
        info = tarfile.TarInfo(_local("/".join(parts)))
        info.type, info.linkname = b"%d" % TYPES.index(member.type), _local(member.link)
        try:
            tarfile.data_filter(info, str(self._top))
        except tarfile.FilterError as error:
            raise RefusedError(f"refused, because {error}; {_TRUSTED}") from None
        except RecursionError:
            raise RefusedError("refused, because it leads through too many links") from None

    def _check_way_up(self, parts: Parts, target: str) -> None:
        """A `..` must leave a real folder. After a link, even a later one, it may lead anywhere."""
        place, steps = list(parts[:-1]), [x for x in target.split("/") if x not in ("", ".")]
        for step in steps[: len(steps) - steps[::-1].index("..")] if ".." in steps else ():
            place = place[:-1] if step == ".." else [*place, step]
            if place and ((path := self._path(tuple(place))).is_symlink() or not path.is_dir()):
                raise RefusedError(
                    f"refused, because {path} is no folder to go up from; {_TRUSTED}"
                )

    def remove_outward_links(self, archive: str, display: Display) -> None:
        """Later members may have joined a new link to one that was there before, and leads out."""
        for parts, member in self._written.items():
            if member.type == "symlink":
                with reporting(f"{archive}: {'/'.join(parts)}", display):
                    try:
                        self._filter(member, parts)
                    except RefusedError:
                        self._path(parts).unlink()
                        raise

    def _path(self, parts: Parts) -> Path:
        return self._top / _local("/".join(parts))

    def _mode_of(self, folder: Parts, otherwise: int) -> int:
        member = self._latest.get(folder)
        return member.mode if member and member.type == "directory" else otherwise

    def _folder(self, parts: Parts) -> None:
        if parts in self._folders:
            return
        for own in (parts[:depth] for depth in range(1, len(parts) + 1)):
            if own in self._folders:
                continue
            if is_new := not os.path.lexists(path := self._path(own)):
                path.mkdir(0o700)
            elif not stat.S_ISDIR(mode := path.lstat().st_mode):
                raise RefusedError(f"{path} is a link or a file, not a folder; move it away")
            elif excess := mode & ~self._mode_of(own, 0o777) & 0o055:
                # Its files may have had no other protection than the mode of their folder.
                path.chmod(mode & ~excess)
            self._folders[own] = is_new

    def _free_path(self, parts: Parts) -> Path:
        """A later member of the same name replaces the earlier one, as in tar."""
        self._folder(parts[:-1])
        if os.path.lexists(path := self._path(parts)):
            if stat.S_ISDIR((status := path.lstat()).st_mode):
                raise RefusedError(f"{path} is a folder; move it away")
            if not self._force and parts not in self._written:
                raise RefusedError(f"{path} already exists; use -f to overwrite it")
            if os.path.samestat(path.stat() if path.exists() else status, self._archive):
                raise RefusedError(f"{path} is the archive itself; use --output-dir")
            try:
                self._resources.refuse_as_output(path)
            except KraftError as error:
                raise RefusedError(str(error)) from None
        return path

    def _write_file(self, path: Path, member: TarMember) -> None:
        times = (member.mtime * 10**9,) * 2
        replace = os.path.lexists(path)
        with new_file(
            path, None, replace=replace, sync=False, private=True, times_ns=times
        ) as file:
            _copy(self._content, member, Target(str(path), file, sparse=True))
            if os.chmod in os.supports_fd:
                os.chmod(file.fileno(), member.mode & self._allowed)  # noqa: PTH101


def _set_time(path: Path, member: TarMember) -> None:
    with contextlib.suppress(OSError, NotImplementedError):
        os.utime(path, (member.mtime,) * 2, follow_symlinks=False)


@contextlib.contextmanager
def _reporting_member(name: str, display: Display) -> Iterator[None]:
    """What every later member would meet too ends the run."""
    fault = None
    with reporting(name, display):
        try:
            yield
        except (BaseError, ModelMismatchError) as error:
            fault = error
        except UnicodeError:
            raise RefusedError("this system cannot spell its name") from None
    if fault:
        raise fault


def extract(
    file: IO[bytes], name: str, options: Options, display: Display, resources: Resources
) -> None:
    wanted, found = set(map(parts_of, options.wanted)) or {()}, set[Parts]()
    depths = set(map(len, wanted))
    with contextlib.ExitStack() as stack:
        stored = stack.enter_context(seekable(file))
        members = read_index(stored, resources)
        reader = stack.enter_context(RecoveringReader(stored, resources))
        content = cast(IO[bytes], reader)
        tree = _Tree(content, stored, options, resources)
        stack.callback(tree.finish)
        stack.callback(tree.remove_outward_links, name, display)
        output = Target("(stdout)", stack.enter_context(standard_output()))
        stack.enter_context(display.working(name, None))

        def report_loss(text: str) -> None:
            tree.lacks_headers = True
            display.error(f"{name}: {text}")

        for member in members or reader.scan(report_loss):
            original = tree.note(member, parts := parts_of(member.name))
            chosen = wanted & {parts[:depth] for depth in depths}
            if not chosen:
                continue
            found |= chosen
            with _reporting_member(f"{name}: {member.name}", display):
                if not options.stdout:
                    tree.add(member, parts, original)
                elif original.type == "file":
                    _copy(content, original, output)
                display.detail(member.name)
            display.advance(member.size)
    for each in (each for each in options.wanted if parts_of(each) not in found):
        display.error(f"{name}: {each}: there is no such member; `kraft -l --members` lists them")
