"""Find the language model for a payload and decode it. The extra is imported only when needed."""

import importlib
import threading
import weakref
from typing import TYPE_CHECKING, cast

import numpy as np

from kraft.errors import ModelError, ModelMismatchError
from kraft.models.costs import Costs, counted, spread
from kraft.models.llm.header import Header, Identity
from kraft.models.piece import Bytes, OutsideModel, Progress
from kraft.models.table import Context, Family, StoredPiece
from kraft.support.wire import Fields

if TYPE_CHECKING:
    from kraft.models.llm.model import LanguageModel

_EXTRA = "safetensors", "tokenizers", "huggingface_hub"
_in_use: "weakref.WeakValueDictionary[bytes, LanguageModel]" = weakref.WeakValueDictionary()
_finding = threading.Lock()


def require_extra(*packages: str) -> None:
    """Import these packages of the neural extra, or else those that a language model needs."""
    user, extra = ("neural training", "neural") if packages else ("a language model", "llm")
    for package in packages or _EXTRA:
        try:
            importlib.import_module(package)
        except ImportError as error:
            raise ModelError(
                f"{user} needs kraft's {extra} extra ({error}); "
                f"in kraft's source folder, run: pip install '.[{extra}]'"
            ) from None


def _needs(needed: Identity, reason: str) -> ModelMismatchError:
    source = f"{needed.name}@{needed.revision}" if needed.revision else "FOLDER"
    action = "download it and decompress" if needed.revision else "use the folder that holds it"
    return ModelMismatchError(
        f"it needs the language model {needed}, {reason}; "
        f"to {action}, run: kraft -d --model {source} FILE"
    )


def _cached_model(needed: Identity) -> "LanguageModel":
    require_extra()
    from kraft.models.llm.sources import from_caches

    with _finding:
        model = _in_use.get(needed.digest) or from_caches(needed)
        if model is None:
            raise _needs(needed, "which is not in this machine's cache")
        _in_use[needed.digest] = model
    return model


def decode(
    payload: memoryview, size: int, progress: Progress, model: OutsideModel | None, threads: int
) -> Bytes:
    """Decode with `model`, or without one with the model in the cache that the payload names."""
    needed = Header.read(Fields(payload), size).model
    model = model or _cached_model(needed)
    require_extra()
    from kraft.models.llm.model import LanguageModel

    if not (reading := isinstance(model, LanguageModel) and model.with_digest(needed.digest)):
        raise _needs(needed, f"not {model.id}")
    return reading.decode(payload, size, progress, threads)


def model_needed(codec: int, fields: Fields) -> str:
    needed = Identity.read(fields)
    return f"{needed.name}@{needed.revision}" if needed.revision else needed.name


def _costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    """The line layout counts as data, and its bits go evenly to the white space."""
    fields, model = Fields(piece.payload), cast("LanguageModel", context.model)
    header = Header.read(fields, len(data))
    coded = model.encode(data.tobytes(), context.level, context.progress, context.threads)
    assert coded is not None
    bits = spread(coded.token_bits, np.diff(coded.token_ends, prepend=0))
    gaps = np.flatnonzero((data == ord(" ")) | (data == ord("\n")))
    bits[gaps] += 8 * len(header.layout) / max(len(gaps), 1)
    detail = f"{model.identity.name}, {counted(header.plan.tokens, 'token')}"
    return Costs("language model", detail, fields.position - len(header.layout), bits)


FAMILY = Family(
    lambda piece, by: decode(piece.payload, piece.size, by.progress, by.model, by.threads),
    lambda piece: Header.read(Fields(piece.payload), piece.size).mebibytes << 20,
    _costs,
)
