"""The base of a delta: a file of any kind, or a folder of checkpoint shards.

A base that is an archive may be a delta itself, so each has the rest of its chain behind it.
"""

import io
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

import numpy as np
import xxhash

from kraft.errors import BaseError
from kraft.formats.recognise import SIGNATURE_BYTES, format_of
from kraft.formats.tensors import Tensor
from kraft.models.piece import Bytes
from kraft.models.tensors.references import Counterpart, Reference, can_stand_for, digest_of
from kraft.support.versions import Snapshot

Result = TypeVar("Result")

# A mapped file that is cut short kills the process, so a smaller one is read instead.
_SMALLEST_MAPPED = 64 << 20
_REMEDY = "pass the base that it was compressed with, as --base or base="


class _Once(Generic[Result]):
    """A cached property under its object's lock.

    Python 3.11's takes one lock for all objects, but a base waits for the next in its chain.
    """

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: object = None) -> Result:
        known: dict[str, Result] = vars(instance)
        with instance._lock:
            if (name := self._compute.__name__) not in known:
                known[name] = self._compute(instance)
            return known[name]


@dataclass(frozen=True)
class Identity:
    """Names a whole file."""

    size: int
    digest: bytes

    @classmethod
    def of(cls, data: Bytes) -> "Identity":
        return cls(len(data), xxhash.xxh3_64_digest(data.data))


class BaseFile:
    """A file of a base, as it lies on disk. A subclass reads what an archive holds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()

    def visit(self, job: Callable[[IO[bytes]], Result]) -> Result:
        """What `job` makes of the open file."""
        with self.path.open("rb") as file:
            return job(file)

    def load(self) -> Bytes:
        if self.size < _SMALLEST_MAPPED:
            return np.frombuffer(self.path.read_bytes(), np.uint8)
        return np.asarray(np.memmap(self.path, np.uint8, "r"))

    def release(self) -> None:
        """Let go of what `load` took, if that is more than the file itself."""

    def was_rewritten(self) -> bool:
        """A write through a memory map, or within one tick of the clock, leaves the times alone."""
        return "identity" in vars(self) and Identity.of(self.load()) != self.identity

    def read(self, start: int, length: int) -> Bytes:
        def part(file: IO[bytes]) -> bytes:
            file.seek(start)
            return file.read(length)

        return np.frombuffer(self.visit(part), np.uint8)

    @_Once
    def size(self) -> int:
        return self.visit(lambda file: file.seek(0, io.SEEK_END))

    @_Once
    def content(self) -> Bytes:
        return self.load()

    @_Once
    def identity(self) -> Identity:
        return Identity.of(self.content)

    @_Once
    def tensors(self) -> list[Tensor]:
        return self.visit(lambda file: list(_whole_tensors(file)))

    def is_shard(self) -> bool:
        return self.visit(lambda file: any(_whole_tensors(file)))


def _whole_tensors(file: IO[bytes]) -> Iterator[Tensor]:
    from kraft.formats.catalogue import tensors_of

    size = file.seek(0, io.SEEK_END)
    return (tensor for tensor in tensors_of(file) if tensor.size and tensor.stop <= size)


def _plain_shards(paths: Iterable[Path]) -> list[BaseFile]:
    files = (BaseFile(path) for path in sorted(paths) if path.is_file())
    return [file for file in files if file.is_shard()]


def _tails(name: str) -> Iterator[str]:
    """`name`, and then less and less of it, for wrappers that add `module.` or `model.`."""
    parts = name.split(".")
    return (".".join(parts[first:]) for first in range(min(max(len(parts) - 1, 1), 4)))


_Stored = tuple[BaseFile, Tensor]


class Base:
    """Reads from the base as it is needed, on any thread. Without a path, nothing is found.

    Encoders use this base alone. Decoders also look in those that come `further` down its chain.
    `as_archive` gives a file for what a path holds, if that path is an archive.

    Attributes:
        files: those of the whole chain.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        further: "Base | None" = None,
        as_archive: Callable[[Path], BaseFile | None] = lambda _: None,
    ) -> None:
        self.path = None if path is None else Path(path)
        self._lock, self._as_archive = threading.RLock(), as_archive
        self._chain: list[Base] = [self] * (path is not None) + (further._chain if further else [])
        self._forms: list[BaseFile] = []
        """Of one file: what it holds, and if it is an archive, then its own bytes too."""
        self._unreadable: BaseError | None = None
        self._parts = [] if path is None else self._find_parts(path)
        own = [each.path for each in self._parts]
        self.files: list[Path] = own + (further.files if further else [])
        self._snapshot = Snapshot(own)
        self._digests: dict[tuple[Path, int, int], bytes] = {}

    def _find_parts(self, name: str | os.PathLike[str]) -> list[BaseFile]:
        path = Path(name)
        if not path.exists() or not os.fspath(name):
            raise BaseError(f"the base {str(name)!r} was not found; check its path")
        if path.is_file():
            self._forms = [*filter(None, [self._as_archive(path)]), BaseFile(path)]
            return self._forms[:1]
        if not path.is_dir():
            raise BaseError(f"the base {str(path)!r} cannot be read twice; save it as a file first")
        # Folders below a model's own shards hold its other versions, not its parts.
        return self._shards(sorted(path.iterdir())) or self._shards(sorted(path.rglob("*")))

    def _shards(self, paths: list[Path]) -> list[BaseFile]:
        """An archive counts unless its source lies beside it, or it cannot be read."""
        shards = _plain_shards(paths)
        sources = {each.path for each in shards}
        for path in paths:
            if path.is_file() and path.with_suffix("") not in sources:
                try:
                    if (archive := self._as_archive(path)) and archive.is_shard():
                        shards.append(archive)
                except BaseError as fault:
                    self._unreadable = fault
        return shards

    def is_in_folder(self, path: Path) -> bool:
        """Whether one of `files` is a shard of a folder."""
        return all(path != link.path for link in self._chain)

    def name_of(self, path: Path) -> str:
        """That of the base in the chain which one of `files` belongs to."""
        return next(link.name for link in reversed(self._chain) if path in link.files)

    @property
    def name(self) -> str:
        return repr(str(self.path))

    @_Once
    def _tensors(self) -> list[_Stored]:
        return [(file, tensor) for file in self._parts for tensor in file.tensors]

    @_Once
    def _tensors_below(self) -> list[_Stored]:
        """Data that was coded before archives counted as shards used the plain ones under them."""
        files = _plain_shards(self.path.rglob("*")) if self.path and not self._forms else []
        return [(file, tensor) for file in files for tensor in file.tensors]

    @_Once
    def _by_tail(self) -> dict[str, list[_Stored]]:
        found = defaultdict(list)
        for file, tensor in sorted(self._tensors, key=lambda each: len(each[1].name)):
            for tail in _tails(tensor.name):
                found[tail].append((file, tensor))
        return dict(found)

    def check_useful(self) -> None:
        """Refuse a folder that nothing can be coded against."""
        if self.path and not self._parts:
            raise self._unreadable or BaseError(
                f"the folder {self.name} holds no checkpoint; give the base file itself"
            )

    def check_unchanged(self) -> None:
        """Refuse a base that is no longer what was read of it."""
        for link in self._chain:
            if link._snapshot.changed() or any(each.was_rewritten() for each in link._forms):
                raise BaseError(
                    f"the base {link.name} changed while it was in use; "
                    "try again with one that nothing writes to"
                )

    def release(self) -> None:
        """Give up what was unpacked of the chain. It is unpacked again if it is needed."""
        for link in self._chain:
            for file in link._forms:
                file.release()

    def counterpart(self, wanted: Tensor, offset: int, size: int) -> Counterpart | None:
        """The same rows of the tensor with the same name, if there is one with such rows."""
        first, count = offset // wanted.element.width, size // wanted.element.width
        named = (each for tail in _tails(wanted.name) for each in self._by_tail.get(tail, ()))
        for file, found in named:
            element, same_rows = found.element, found.stored_shape[1:] == wanted.stored_shape[1:]
            if same_rows and can_stand_for(element, wanted.element):
                start = first * element.width
                length = max(min(count * element.width, found.size - start), 0)
                data = file.read(found.start + start, length)
                place = found.size, start, len(data)
                reference = Reference(found.name, element, *place, digest_of(data))
                return Counterpart(count, reference, data) if len(data) else None
        return None

    def _candidates(self, name: str) -> Iterator[_Stored]:
        """The likeliest first, so that no more of the chain is read than need be."""
        yield from (each for link in self._chain for each in link._by_tail.get(name, ()))
        yield from (each for link in self._chain for each in link._tensors)
        yield from self._tensors_below

    def fetch(self, reference: Reference) -> Bytes:
        """The bytes with the reference's digest, under its name or any other."""
        for file, tensor in self._candidates(reference.name):
            key = file.path, tensor.start + reference.offset, reference.length
            if tensor.size != reference.tensor_size:
                continue
            if self._digests.get(key, reference.digest) == reference.digest:
                data = file.read(*key[1:])
                self._digests[key] = digest_of(data)
                if self._digests[key] == reference.digest:
                    return data
        needed = f"a base with the tensor {reference.name!r} (hash {reference.digest.hex()})"
        named = reference.name in self._by_tail
        lack = self._lacks(needed, "has other values for it" if named else "has no such tensor")
        raise self._unreadable if self._unreadable and not named else lack

    def _lacks(self, needed: str, reason: str) -> BaseError:
        found = f"{self.name} {reason}" if self.path else "none was given"
        return BaseError(f"the data needs {needed}, but {found}; {_REMEDY}")

    @property
    def mapped(self) -> Bytes:
        """The bytes of a base that is one file."""
        return self._forms[0].content

    @property
    def identity(self) -> Identity:
        return self._forms[0].identity

    @_Once
    def offers_bytes(self) -> bool:
        """Whether plain bytes may be copied. Not from a checkpoint, which may be sharded anew."""
        if not self._forms or not (file := self._forms[0]).size:
            return False
        start = file.content if file.size < _SMALLEST_MAPPED else file.read(0, SIGNATURE_BYTES)
        return format_of(start[:SIGNATURE_BYTES].tobytes()) == "tar" or not self._tensors

    def require(self, needed: Identity) -> Bytes:
        """The bytes of the file that `needed` names."""
        for file in (each for link in self._chain for each in reversed(link._forms)):
            if file.size == needed.size and file.identity == needed:
                return file.content
        what = f"a base file of {needed.size} bytes (hash {needed.digest.hex()})"
        raise self._lacks(what, "is another")


NO_BASE = Base()
