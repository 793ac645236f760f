"""Records: codes with an optional check, alone or in batches on threads."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import xxhash

from kraft.errors import CorruptError, LimitError, ModelMismatchError
from kraft.models.primed.primed import MAX_DATA, Primed
from kraft.support.workers import OrderedPool, thread_count

CHECK_BYTES = 4
_HALF = CHECK_BYTES // 2
_BATCH_RECORDS = 512
_DEFAULT_THREADS = 4
"""Each thread holds a copy of the model, and past a few they only wait for the interpreter."""


def as_bytes(record: Any) -> bytes:
    if isinstance(record, str):
        raise TypeError("a record is bytes, not str; encode the text first")
    return record if type(record) is bytes else memoryview(record).tobytes()


class Check:
    """Half of the check covers the code, so it finds the model at once. Half covers the data."""

    def __init__(self, name: bytes) -> None:
        self._seed = int.from_bytes(name, "little")

    def _digest(self, content: bytes) -> bytes:
        return xxhash.xxh3_64_digest(content, self._seed)[:_HALF]

    def sealed(self, code: bytes, data: bytes) -> bytes:
        return code + self._digest(code) + self._digest(data)

    def code_in(self, blob: bytes) -> bytes | None:
        code = blob[:-CHECK_BYTES]
        sound = len(blob) >= CHECK_BYTES and blob[-CHECK_BYTES:-_HALF] == self._digest(code)
        return code if sound else None

    def covers(self, blob: bytes, data: bytes) -> bool:
        return blob[-_HALF:] == self._digest(data)


def mismatch(record: str, models: str, check: bool) -> ModelMismatchError:
    return ModelMismatchError(
        f"{record} is damaged, or was not made by model {models} "
        f"with check={check}; use the model and the setting that compressed it"
    )


class RecordCodec:
    def __init__(self, primed: Primed, name: bytes) -> None:
        self.primed, self.name, self._check = primed, name.hex(), Check(name)

    def encode(self, record: Any, check: bool) -> bytes:
        data = as_bytes(record)
        if len(data) > MAX_DATA:
            raise LimitError("a record is over 64 MiB; use kraft.compress with model= for it")
        code = self.primed.encode(data)
        return self._check.sealed(code, data) if check else code

    def decode_checked(self, blob: bytes) -> bytes | None:
        """The record, or None if the check fails."""
        if (code := self._check.code_in(blob)) is None:
            return None
        try:
            data = self.primed.decode(code)
        except CorruptError:
            return None
        return data if self._check.covers(blob, data) else None


def decode(blob: Any, codecs: Sequence[RecordCodec], check: bool) -> bytes:
    """Without a check nothing tells models apart, so there must be only one."""
    stored = as_bytes(blob)
    if not check:
        (codec,) = codecs
        try:
            return codec.primed.decode(stored)
        except CorruptError:
            pass
    else:
        for codec in codecs:
            if (data := codec.decode_checked(stored)) is not None:
                return data
    raise mismatch("the record", " or ".join(each.name for each in codecs), check)


def batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    if isinstance(items, bytes | bytearray | memoryview | str):
        raise TypeError("this takes many records; for one, use the method without the final s")
    # A caller may reuse one buffer for every record, so each is copied as it arrives.
    remaining = map(as_bytes, items)
    while batch := list(itertools.islice(remaining, _BATCH_RECORDS)):
        yield batch


def map_records(
    function: Callable[[bytes], bytes], items: Iterable[Any], threads: int | None
) -> list[bytes]:
    """Apply `function` to each item, and name the item in an error."""

    def run(first: int, batch: list[bytes]) -> list[bytes]:
        results = []
        for index, item in enumerate(batch, first):
            pool.check()
            try:
                results.append(function(item))
            except (LimitError, ModelMismatchError) as error:
                raise type(error)(f"record {index}: {error}") from None
        return results

    most = thread_count(threads)
    pool: OrderedPool[list[bytes]] = OrderedPool(threads or min(most, _DEFAULT_THREADS))
    numbered = enumerate(batches(items))
    tasks = (functools.partial(run, number * _BATCH_RECORDS, batch) for number, batch in numbered)
    return list(itertools.chain.from_iterable(pool.run_all(tasks)))
