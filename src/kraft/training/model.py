"""The trained model that users hold."""

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, AnyStr, overload

from kraft.errors import LimitError, ModelError
from kraft.models.kmodel import KModel
from kraft.models.primed import file
from kraft.models.primed import records as coding
from kraft.models.primed.primed import MAX_DATA

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Report:
    """What training found. Sizes are bytes per record, on samples that it held back."""

    samples: int
    samples_kept: int
    recipes_tried: int
    record_size: float
    expected_size: float
    """With the check, which is 4 of these bytes."""
    repeatable: bool
    """False if the clock, rather than the planned work, ended the search."""


class Model:
    """A predictor made by `kraft.train`. It never changes, so threads and processes can share it.

    Like a dictionary, a model reveals the samples that it was trained on.
    """

    def __init__(self, model: KModel, report: Report | None = None) -> None:
        """Use `kraft.train`, `kraft.load_model` or `Model.from_bytes`."""
        if not isinstance(model, KModel):
            raise TypeError("a Model comes from kraft.train, kraft.load_model or Model.from_bytes")
        self._model, self._report = model, report
        self._codec = coding.RecordCodec(model.primed, file.model_id(model.stored))

    @classmethod
    def from_bytes(cls, stored: "ReadableBuffer") -> "Model":
        """The model that `to_bytes` gave."""
        return cls(KModel.from_bytes(memoryview(stored).tobytes()))

    def to_bytes(self) -> bytes:
        """The content of the model's file."""
        return self._model.stored

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model for its owner alone to read. Another file there is kept unless asked."""
        file.save(self._model.stored, Path(path), overwrite=overwrite)

    @property
    def id(self) -> str:
        """Sixteen hex digits that name this model in archives and errors."""
        return self._codec.name

    @property
    def report(self) -> Report | None:
        """What training found. A model that was loaded has none."""
        return self._report

    def bits(self, data: "ReadableBuffer | str") -> float:
        """The length of `data`'s code as one record, without the check. Text counts as UTF-8."""
        content = data.encode() if isinstance(data, str) else coding.as_bytes(data)
        if len(content) > MAX_DATA:
            raise LimitError("the data is over 64 MiB; measure it in parts")
        return self._model.primed.bits(content)

    def compress_record(self, record: "ReadableBuffer", *, check: bool = True) -> bytes:
        """One record. Turn `check` off only if the store detects damage and tracks the model."""
        return self._codec.encode(record, check)

    def decompress_record(self, blob: "ReadableBuffer", *, check: bool = True) -> bytes:
        """One record. `check` must be as it was for compressing."""
        return coding.decode(blob, [self._codec], check)

    def compress_records(
        self, records: Iterable["ReadableBuffer"], *, check: bool = True, threads: int | None = None
    ) -> list[bytes]:
        """A blob for each record. Each decodes alone, and in any order."""
        return coding.map_records(lambda each: self._codec.encode(each, check), records, threads)

    def decompress_records(
        self, blobs: Iterable["ReadableBuffer"], *, check: bool = True, threads: int | None = None
    ) -> list[bytes]:
        """The record in each blob."""
        codecs = [self._codec]
        return coding.map_records(lambda each: coding.decode(each, codecs, check), blobs, threads)

    @overload
    def sample(
        self, prefix: AnyStr, length: int = 200, *, temperature: float = 1, seed: int | None = None
    ) -> AnyStr: ...

    @overload
    def sample(
        self, prefix: "NDArray[Any]", *, temperature: float = 1, seed: int | None = None
    ) -> "NDArray[Any]": ...

    def sample(
        self, prefix: Any, length: int = 200, *, temperature: float = 1, seed: int | None = None
    ) -> Any:
        """`prefix` and what the network draws to follow it, for a model that has a network.

        Text or bytes go on for `length` bytes, or to the end of a record. For a model of images,
        `prefix` is the top rows of one, and the result is all of it. A lower `temperature` keeps
        to likelier bytes, and 0 to the likeliest. The same `seed` gives the same result.
        """
        from kraft.models.byte_transformer import sampling
        from kraft.models.byte_transformer.predictor import Blended

        if not isinstance(blended := self._model.primed, Blended):
            raise ModelError("only a model with a network can sample; train one with --neural")
        if blended.network.architecture.image:
            return sampling.completed(blended.executor, prefix, temperature, seed)
        if not 0 <= length <= MAX_DATA:
            raise ValueError(f"length must be from 0 to {MAX_DATA}, not {length}")
        start = prefix.encode() if isinstance(prefix, str) else coding.as_bytes(prefix)
        size, end = len(start) + length, blended.framing.terminator
        text = sampling.continued(blended.executor, start, size, end, temperature, seed).tobytes()
        return text.decode(errors="replace") if isinstance(prefix, str) else text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and other._model.stored == self._model.stored

    def __hash__(self) -> int:
        return hash(self.id)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self._model.stored,)

    def __repr__(self) -> str:
        return f"<kraft.Model {self.id}>"


@functools.lru_cache(maxsize=4)
def _received(stored: bytes) -> Model:
    """A worker process may be sent the same model with every task."""
    return Model.from_bytes(stored)


class ModelSet:
    """Decodes records that any of several models made, for a store that retrains."""

    def __init__(self, models: Iterable[Model]) -> None:
        self.models = tuple(models)
        if not self.models:
            raise ValueError("a ModelSet needs at least one model")
        if not all(isinstance(each, Model) for each in self.models):
            raise TypeError("a ModelSet takes trained models; open files with kraft.load_model")

    def decompress_record(self, blob: "ReadableBuffer") -> bytes:
        """One record, whose check finds its model."""
        return coding.decode(blob, [model._codec for model in self.models], check=True)

    def decompress_records(
        self, blobs: Iterable["ReadableBuffer"], *, threads: int | None = None
    ) -> list[bytes]:
        """The record in each blob."""
        return coding.map_records(self.decompress_record, blobs, threads)
