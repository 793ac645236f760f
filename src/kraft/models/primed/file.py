"""The envelope of a model file: a signature, a kind, a body, and a checksum that gives the id."""

from pathlib import Path

import xxhash

from kraft.errors import CorruptError, NewerFormatError, NotKraftError, TruncatedError
from kraft.support.outputs import blaming, new_file
from kraft.support.wire import Fields, varints

SIGNATURE = b"\x89KMODEL\n"
ID_BYTES = 8
PRIMED_MIXING, BYTE_TRANSFORMER = range(2)
"""The kind of a body. A change to a kind's layout makes a new kind."""

_CHECK_BYTES = 16
_MAX_FILE_BYTES = 1 << 30


def seal(kind: int, body: bytes) -> bytes:
    content = SIGNATURE + varints(kind, len(body)) + body
    return content + xxhash.xxh3_128_digest(content)


def model_id(stored: bytes) -> bytes:
    return stored[-_CHECK_BYTES:][:ID_BYTES]


def unseal(stored: bytes) -> tuple[int, Fields]:
    """The kind and the verified body of a model file."""
    if not stored.startswith(SIGNATURE):
        raise NotKraftError("it is not a kraft model; make one with kraft-train or kraft.train")
    fields = Fields(stored[len(SIGNATURE) :])
    if fields.remaining > _CHECK_BYTES:
        kind, length = (fields.number(name, 0, 2**70) for name in ("kind", "length"))
        if fields.remaining >= length + _CHECK_BYTES:
            body = fields.take(length)
            if fields.rest() != xxhash.xxh3_128_digest(stored[:-_CHECK_BYTES]):
                raise CorruptError("the model is damaged; restore it from another copy")
            if kind > BYTE_TRANSFORMER:
                raise NewerFormatError(f"the model is of kind {kind}")
            return kind, Fields(body)
    raise TruncatedError("the model is cut short; restore it from another copy")


def read(path: Path) -> bytes:
    """A model's file. Any other is known by its first bytes, however large it is."""
    with path.open("rb") as file:
        start = file.read(len(SIGNATURE))
        return (
            start + file.read(min(path.stat().st_size or _MAX_FILE_BYTES, _MAX_FILE_BYTES))
            if start == SIGNATURE
            else start
        )


def save(stored: bytes, path: Path, *, overwrite: bool) -> None:
    """Write a model so that `path` never holds part of one, since records depend on it."""
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{path} is not a regular file; choose another name, or use to_bytes")
    if not overwrite and path.exists() and (size := path.stat().st_size):
        if size == len(stored) and path.read_bytes() == stored:
            return
        raise FileExistsError(
            f"{path} already exists, and data may depend on it; choose another name, "
            "or pass overwrite=True"
        )
    replace = overwrite or (path.exists() and not path.stat().st_size)
    # A model reveals its samples, so only its owner may read it.
    with (
        blaming(path),
        new_file(path, None, replace=replace, sync=True, private=True) as unbuffered,
        open(unbuffered.fileno(), "wb", closefd=False) as file,
    ):
        file.write(stored)
