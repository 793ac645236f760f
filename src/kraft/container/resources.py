"""The threads, the memory, the base and the model that one job may use."""

import contextlib
import copy
import functools
import operator
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kraft.errors import BaseError, LimitError, ModelMismatchError
from kraft.support.text import size_text
from kraft.support.versions import Snapshot
from kraft.support.workers import Turns, thread_count, usable_memory

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath

    from kraft.formats.bases import Base
    from kraft.models.piece import OutsideModel


def _among(status: os.stat_result, files: list[Path]) -> Path | None:
    return next((x for x in files if x.exists() and os.path.samestat(x.stat(), status)), None)


def check_model_unchanged(files: Snapshot) -> None:
    if path := files.changed():
        raise ModelMismatchError(
            f"the model's file {path} changed while it was in use; "
            "try again with one that nothing writes to"
        )


class Resources:
    """`None` stands for whatever this process may use, and so does 0 threads."""

    def __init__(
        self,
        threads: int | None = None,
        memory_limit: int | None = None,
        base: "Base | None" = None,
        model: "OutsideModel | None" = None,
        embed_model: bool = False,
    ) -> None:
        if memory_limit is not None and operator.index(memory_limit) <= 0:
            raise ValueError(f"memory_limit must be a positive number of bytes, not {memory_limit}")
        self.threads = thread_count(threads)
        self.memory_limit = memory_limit or usable_memory()
        # Unless asked to, threads leave half of the memory to everything else.
        self.thread_budget = memory_limit or self.memory_limit // 2
        self.model, self.embed_model = model, embed_model
        self._model_files = Snapshot(model.files if model else [])
        self.carried: OutsideModel | None = None
        """The latest model that was read from an archive."""
        self.turns, self.layer = Turns(self.threads), 0
        if base is not None:
            self.base = base

    @functools.cached_property
    def base(self) -> "Base":
        from kraft.formats.bases import NO_BASE

        return NO_BASE

    def with_model(self, model: "OutsideModel | None") -> "Resources":
        other = copy.copy(self)
        other.model = model
        return other

    def base_file(self, status: os.stat_result) -> Path | None:
        """The file of the base or its chain that has `status`, under any name."""
        return _among(status, self.base.files)

    def is_model(self, status: os.stat_result) -> bool:
        """Whether the file with `status` is one of the model's."""
        return bool(_among(status, self.model.files if self.model else []))

    def check_unchanged(self) -> None:
        """Call this after coding, and before the archive counts as whole or its source is removed.

        Nothing could restore an archive whose base or model has changed meanwhile.
        """
        self.base.check_unchanged()
        check_model_unchanged(self._model_files)

    def without_files(self) -> "Resources":
        """The same threads and memory, with no base and no model."""
        bare = Resources(self.threads, self.memory_limit)
        bare.thread_budget = self.thread_budget
        return bare

    def refuse_as_output(self, output: "StrOrBytesPath | int") -> None:
        """Keep the base and the model from being overwritten by data that needs them."""
        if not os.path.exists(output):  # noqa: PTH110
            return
        status = os.stat(output)  # noqa: PTH116
        if file := self.base_file(status):
            name = self.base.name_of(file)
            raise BaseError(f"the output is the base {name}, or in it; choose another output")
        if self.is_model(status):
            raise ModelMismatchError("the output is the model itself; choose another output")

    @contextlib.contextmanager
    def lent(self, held: int) -> Iterator["Resources"]:
        """For a frame inside a piece, whose task holds `held` bytes and lends out its turn."""
        inner = Resources(self.threads, max(self.memory_limit - held, 1), model=self.model)
        inner.thread_budget = max(self.thread_budget - held, 0) // self.threads
        inner.turns, inner.layer = self.turns, self.layer + 1
        self.turns.release()
        try:
            yield inner
        finally:
            self.turns.acquire()

    def require(self, memory: int, job: str, remedy: str) -> None:
        """Refuse a job before it allocates `memory` bytes, if that is over the limit."""
        if memory > self.memory_limit:
            raise LimitError(
                f"{job} needs {size_text(memory)} of memory, over the limit of "
                f"{size_text(self.memory_limit)}; {remedy}"
            )
