"""The base of a delta: a file of any kind, or a folder of checkpoint shards."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from kraft.errors import BaseError
from kraft.formats.recognise import SIGNATURE_BYTES, format_of
from kraft.formats.tensors import Tensor
from kraft.models.piece import Bytes
from kraft.models.tensors.references import Counterpart, Reference, can_stand_for, digest_of
from kraft.support.versions import Snapshot

# A mapped file that is cut short kills the process, so a smaller one is read instead.
_SMALLEST_MAPPED = 64 << 20
_REMEDY = "pass the base that it was compressed with, as --base or base="


@dataclass(frozen=True)
class _Stored:
    path: Path
    tensor: Tensor

    def read(self, offset: int, length: int) -> Bytes:
        data = np.fromfile(self.path, np.uint8, length, offset=self.tensor.start + offset)
        data.flags.writeable = False
        return data


@dataclass(frozen=True)
class Identity:
    """Names a whole file."""

    size: int
    digest: bytes

    @classmethod
    def of(cls, data: Bytes) -> "Identity":
        return cls(len(data), xxhash.xxh3_64_digest(data.data))


def _tensors_in(path: Path) -> Iterator[_Stored]:
    from kraft.formats.catalogue import tensors_of

    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        for tensor in tensors_of(file):
            if tensor.size and tensor.stop <= size:
                yield _Stored(path, tensor)


def _shards(paths: Iterator[Path]) -> list[Path]:
    return sorted(path for path in paths if path.is_file() and any(_tensors_in(path)))


def _files_of(name: str | os.PathLike[str]) -> list[Path]:
    path = Path(name)
    if not path.exists() or not os.fspath(name):
        raise BaseError(f"the base {str(name)!r} was not found; check its path")
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise BaseError(f"the base {str(path)!r} cannot be read twice; save it as a file first")
    # Folders below a model's own shards hold its other versions, not its parts.
    return _shards(path.iterdir()) or _shards(path.rglob("*"))


def _tails(name: str) -> Iterator[str]:
    """`name`, and then less and less of it, for wrappers that add `module.` or `model.`."""
    parts = name.split(".")
    return (".".join(parts[first:]) for first in range(min(max(len(parts) - 1, 1), 4)))


class Base:
    """Reads from the base as it is needed, on any thread. Without a path, nothing is found."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = None if path is None else Path(path)
        self.files = [] if path is None else _files_of(path)
        self._snapshot = Snapshot(self.files)
        self._digests: dict[tuple[Path, int, int], bytes] = {}

    @property
    def is_folder(self) -> bool:
        return self.path is not None and self.files != [self.path]

    @property
    def name(self) -> str:
        return repr(str(self.path))

    @functools.cached_property
    def _tensors(self) -> list[_Stored]:
        return [stored for file in self.files for stored in _tensors_in(file)]

    @functools.cached_property
    def _by_tail(self) -> dict[str, list[_Stored]]:
        found = defaultdict(list)
        for stored in sorted(self._tensors, key=lambda each: len(each.tensor.name)):
            for tail in _tails(stored.tensor.name):
                found[tail].append(stored)
        return dict(found)

    def check_useful(self) -> None:
        """Refuse a folder that nothing can be coded against."""
        if self.path and not self.files:
            raise BaseError(
                f"the folder {self.name} holds no checkpoint; give the base file itself"
            )

    def check_unchanged(self) -> None:
        """Refuse a base that is no longer what was read of it."""
        # A write through a memory map, or within one tick of the clock, leaves the times alone.
        hashed = "identity" in vars(self)
        if self._snapshot.changed() or (hashed and Identity.of(self._bytes()) != self.identity):
            raise BaseError(
                f"the base {self.name} changed while it was in use; "
                "try again with one that nothing writes to"
            )

    def counterpart(self, wanted: Tensor, offset: int, size: int) -> Counterpart | None:
        """The same rows of the tensor with the same name, if there is one with such rows."""
        first, count = offset // wanted.element.width, size // wanted.element.width
        named = (each for tail in _tails(wanted.name) for each in self._by_tail.get(tail, ()))
        for stored in named:
            found, element = stored.tensor, stored.tensor.element
            same_rows = found.stored_shape[1:] == wanted.stored_shape[1:]
            if same_rows and can_stand_for(element, wanted.element):
                start = first * element.width
                data = stored.read(start, max(min(count * element.width, found.size - start), 0))
                place = found.size, start, len(data)
                reference = Reference(found.name, element, *place, digest_of(data))
                return Counterpart(count, reference, data) if len(data) else None
        return None

    def fetch(self, reference: Reference) -> Bytes:
        """The bytes with the reference's digest, under its name or any other."""
        named = self._by_tail.get(reference.name, [])
        for candidates in named, self._tensors:
            for stored in candidates:
                key = stored.path, stored.tensor.start + reference.offset, reference.length
                if stored.tensor.size != reference.tensor_size:
                    continue
                if self._digests.get(key, reference.digest) == reference.digest:
                    data = stored.read(reference.offset, reference.length)
                    self._digests[key] = digest_of(data)
                    if self._digests[key] == reference.digest:
                        return data
        needed = f"a base with the tensor {reference.name!r} (hash {reference.digest.hex()})"
        raise self._lacks(needed, "has other values for it" if named else "has no such tensor")

    def _lacks(self, needed: str, reason: str) -> BaseError:
        found = f"{self.name} {reason}" if self.path else "none was given"
        return BaseError(f"the data needs {needed}, but {found}; {_REMEDY}")

    @functools.cached_property
    def mapped(self) -> Bytes:
        """The bytes of a base that is one file, and otherwise none."""
        return self._bytes()

    def _bytes(self) -> Bytes:
        if self.files != [self.path]:
            return np.empty(0, np.uint8)
        if self.files[0].stat().st_size < _SMALLEST_MAPPED:
            return np.frombuffer(self.files[0].read_bytes(), np.uint8)
        return np.asarray(np.memmap(self.files[0], np.uint8, "r"))

    @functools.cached_property
    def offers_bytes(self) -> bool:
        """Whether plain bytes may be copied. Not from a checkpoint, which may be sharded anew."""
        start = self.mapped[:SIGNATURE_BYTES].tobytes()
        return bool(start) and (format_of(start) == "tar" or not self._tensors)

    @functools.cached_property
    def identity(self) -> Identity:
        return Identity.of(self.mapped)

    def require(self, needed: Identity) -> None:
        """Refuse to go on unless the base is the file that `needed` names."""
        if len(self.mapped) != needed.size or self.identity != needed:
            what = f"a base file of {needed.size} bytes (hash {needed.digest.hex()})"
            raise self._lacks(what, "is another")


NO_BASE = Base()
