"""Load the models that `model=` and `--model` name."""

import errno
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from kraft.api.buffers import ReadableBuffer, byte_view
from kraft.models.piece import OutsideModel

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from kraft.models.kmodel import KModel
    from kraft.models.llm import model as llm
    from kraft.training.model import Model

ModelSource: TypeAlias = "Model | LanguageModel | str | os.PathLike[str] | None"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?", re.ASCII)
_BARE_NAME = re.compile(r"(?!.*\.kmodel$)\w[\w.-]*", re.ASCII)
_NOT_FOUND = (
    "No such file or directory; give a model's file or folder, or the whole owner/name of a "
    "language model on the Hugging Face hub, such as HuggingFaceTB/SmolLM2-135M"
)
_FILE_SUFFIXES = ".kmodel", ".kft", ".safetensors", ".gguf", ".bin", ".pt", ".json"


class LanguageModel:
    """A pretrained transformer, from `load_model`. Pass it as `model=`."""

    def __init__(self, model: "llm.LanguageModel") -> None:
        self._model = model

    @property
    def id(self) -> str:
        """Its name, revision and hash, as messages give them."""
        return self._model.id

    def costs(self, data: ReadableBuffer | str, level: int = 6) -> "NDArray[np.float64]":
        """The bits that each byte costs. A token's bits are spread over its bytes.

        Text counts as UTF-8. The header and the line layout are left out.
        """
        content = data.encode() if isinstance(data, str) else byte_view(data).tobytes()
        return self._model.costs(content, level)

    def bits(self, data: ReadableBuffer | str, level: int = 6) -> float:
        """The sum of `costs`."""
        return float(self.costs(data, level).sum())

    def compress_record(self, record: ReadableBuffer, *, check: bool = True) -> bytes:
        """One record. Turn `check` off only if the store detects damage and tracks the model."""
        return self.compress_records([record], check=check)[0]

    def decompress_record(self, blob: ReadableBuffer, *, check: bool = True) -> bytes:
        """One record. `check` must be as it was for compressing."""
        return self.decompress_records([blob], check=check)[0]

    def compress_records(
        self, records: Iterable[ReadableBuffer], *, check: bool = True, threads: int | None = None
    ) -> list[bytes]:
        """A blob for each record. Each decodes alone, but many at once are much faster."""
        from kraft.models.llm.records import Records

        return Records(self._model, check, threads).encode(records)

    def decompress_records(
        self, blobs: Iterable[ReadableBuffer], *, check: bool = True, threads: int | None = None
    ) -> list[bytes]:
        """The record in each blob."""
        from kraft.models.llm.records import Records

        return Records(self._model, check, threads).decode(blobs)

    def __repr__(self) -> str:
        return repr(self._model)


def _is_hub_name(source: str | os.PathLike[str]) -> bool:
    """Whether `source` is `owner/name`, and not likely to be a path that was mistyped."""
    if not (isinstance(source, str) and _HUB_NAME.fullmatch(source)):
        return False
    return not (Path(source.partition("/")[0]).exists() or source.endswith(_FILE_SUFFIXES))


def open_model(
    source: str | os.PathLike[str], device: str | None = None
) -> "KModel | llm.LanguageModel":
    on_hub = _is_hub_name(source)
    if not (on_hub or (os.fspath(source) and Path(source).is_dir())):
        from kraft.models.kmodel import KModel

        if isinstance(source, str) and _BARE_NAME.fullmatch(source) and not Path(source).exists():
            raise FileNotFoundError(errno.ENOENT, _NOT_FOUND, source)
        return KModel.load(source)
    from kraft.models.llm.codec import require_extra

    require_extra()
    from kraft.models.llm.sources import from_folder, from_hub

    return from_hub(os.fspath(source), device) if on_hub else from_folder(Path(source), device)


def load_model(
    source: str | os.PathLike[str], *, device: str | None = None
) -> "Model | LanguageModel":
    """The model in a file from `kraft-train` or `Model.save`, or a language model.

    A language model is a folder, or `owner/name` or `owner/name@revision` on the Hugging Face hub.
    It runs on `device`: "cpu", "cuda" or "cuda:N". That is `KRAFT_DEVICE` unless given, or else
    CUDA where there is one and PyTorch is installed.
    """
    from kraft.models.kmodel import KModel
    from kraft.training.model import Model

    model = open_model(source, device)
    return Model(model) if isinstance(model, KModel) else LanguageModel(model)


def resolve_model(model: ModelSource) -> OutsideModel | None:
    """What the container takes for the `model=` of a call."""
    if isinstance(model, str | os.PathLike):
        return open_model(model)
    inner = getattr(model, "_model", model)
    if inner is not None and not hasattr(inner, "encode_pieces"):
        raise TypeError(f"model must be a kraft model or its path, not {type(model).__name__}")
    return cast(OutsideModel | None, inner)
