"""A primed engine, the body that stores it, and the three forms in which it codes data."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from kraft.errors import CorruptError
from kraft.models.costs import Bits
from kraft.models.mixing.costs import meter
from kraft.models.mixing.engine import Engine, memory_needed
from kraft.models.mixing.recipe import Recipe
from kraft.models.mixing.tree import Tree
from kraft.models.piece import Bytes, Codec, Progress, no_progress
from kraft.models.primed.workspace import (
    FIRST_RESERVED,
    LINE_ENDS,
    MAX_BYTES,
    Framing,
    Workspace,
    journal_for,
)
from kraft.support.wire import Fields, varints

MAX_PRIMING = 32 << 20
MAX_DATA = 64 << 20

_LONG, _STORED = bytes([FIRST_RESERVED]), bytes([FIRST_RESERVED + 1])


def no_limit(_: int) -> None:
    """Allow any memory."""


def _may_be_long(size: int | None) -> bool:
    """The long form starts by copying the model, which no run of short pieces may ask for."""
    return size is None or size > MAX_BYTES


class Primed:
    """Never changes: each caller borrows a workspace, or forks the engine for long data."""

    codec = Codec.PRIMED
    """The family of its pieces."""

    def __init__(self, engine: Engine, framing: Framing) -> None:
        self.engine, self.framing = engine, framing
        self._idle: list[Workspace] = []

    @classmethod
    def prime(
        cls,
        text: bytes,
        recipe: Recipe,
        tree: Tree,
        framing: Framing,
        progress: Progress = no_progress,
    ) -> tuple["Primed", bytes]:
        """Learn `text`. The body that stores the result is `text`, compressed on the way."""
        engine = Engine(recipe, tree, len(text))
        code = engine.encode(np.frombuffer(text, np.uint8), progress, limit=8 * len(text) + 4096)
        assert code is not None
        head = varints(*framing, len(text)) + recipe.to_bytes() + tree.to_bytes()
        return cls(engine, framing), head + code.tobytes()

    @classmethod
    def read(
        cls,
        body: Fields,
        require: Callable[[int], None] = no_limit,
        most_samples: int = MAX_PRIMING,
    ) -> "Primed":
        framing = Framing(
            body.number("terminator", 0, 255),
            body.number("probability of an end", 1, 65535),
            body.number("line end", 0, len(LINE_ENDS) - 1),
        )
        size = body.number("size of the samples", 0, min(most_samples, MAX_PRIMING))
        recipe, tree = Recipe.read(body), Tree.read(body)
        # Any other tree would turn a missing byte into another one while compressing.
        if not {target for page in tree.pages for target in page}.issuperset(range(256)):
            raise CorruptError("its symbol tree lacks some bytes; train the model again")
        require(memory_needed(recipe, size) + 2 * size)
        engine = Engine(recipe, tree, size)
        engine.decode(body.rest(), size)
        return cls(engine, framing)

    @property
    def size(self) -> int:
        return self.engine.size

    def memory(self, size: int) -> int:
        """The bytes that coding `size` bytes of data allocates."""
        forks = 1 + (size > MAX_BYTES)  # A workspace, and one for the long form.
        return forks * self._fork_memory() + self._journal_memory() + 3 * size

    def _journal_memory(self) -> int:
        each_byte = journal_for(self.engine, 1)
        return (MAX_BYTES + 1) * int(each_byte.places.nbytes + each_byte.words.nbytes)

    def _fork_memory(self) -> int:
        return memory_needed(self.engine.recipe, self.size)

    def _new_workspace(self) -> Workspace:
        return Workspace(self.engine.fork(MAX_BYTES + 1), self.framing)

    def _encode_long(self, data: Bytes, progress: Progress, threads: int) -> bytes | None:
        code = self.engine.fork(len(data)).encode(data, progress)
        return None if code is None else code.tobytes()

    def _decode_long(self, fields: Fields, size: int, progress: Progress, threads: int) -> Bytes:
        return self.engine.fork(size).decode(fields.rest(), size, progress)

    def _long_bits(self, data: Bytes) -> float:
        return 8.0 * self.engine.fork(len(data)).measure(data)

    def _meter(self, long: Fields | None, data: Bytes, progress: Progress) -> Bits:
        engine = self.engine.fork(len(data))
        # Short data is coded under a journal, and so with the mixer's weights at rest.
        return meter(engine, data, progress, None if long else journal_for(engine, len(data)))

    @contextlib.contextmanager
    def _workspace(self) -> Iterator[Workspace]:
        # Popping and appending are atomic, so there is no lock for a fork to inherit.
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace()
        yield workspace
        self._idle.append(workspace)

    def encode(
        self,
        data: bytes,
        *,
        sized: bool = False,
        progress: Progress = no_progress,
        threads: int = 1,
    ) -> bytes:
        """At most one byte more than `data`. With `sized`, the decoder will know its size."""
        with self._workspace() as workspace:
            code = workspace.encode(data, sized=sized)
        if code is not None:
            progress(len(data))
        elif _may_be_long(len(data) if sized else None) and (
            (long := self._encode_long(np.frombuffer(data, np.uint8), progress, threads))
            is not None
        ):
            code = _LONG + (b"" if sized else varints(len(data))) + long
        return code if code is not None and len(code) <= len(data) else _STORED + data

    def decode(
        self,
        code: bytes,
        size: int | None = None,
        progress: Progress = no_progress,
        threads: int = 1,
    ) -> bytes:
        if code[:1] == _LONG:
            if not _may_be_long(size):
                raise CorruptError("a short piece has the code of a long one")
            fields = Fields(code[1:])
            size = fields.number("size of a record", 0, MAX_DATA) if size is None else size
            return self._decode_long(fields, size, progress, threads).tobytes()
        data: bytes | None = code[1:]
        if code[:1] != _STORED:
            with self._workspace() as workspace:
                data = workspace.decode(code, size)
        if data is None or size not in (None, len(data)):
            raise CorruptError("its code does not end where it should")
        progress(len(data))
        return data

    def bits(self, data: bytes) -> float:
        with self._workspace() as workspace:
            bits = workspace.bits(data)
        return self._long_bits(np.frombuffer(data, np.uint8)) if bits is None else bits

    def meter(self, code: memoryview, data: Bytes, progress: Progress) -> Bits | None:
        """What each byte of `data` cost in its sized `code`, unless it was stored."""
        if code[:1] == _STORED:
            return None
        return self._meter(Fields(code[1:]) if code[:1] == _LONG else None, data, progress)
