"""Frames that carry their model, as a two-part code.

The first block holds the model's file, and each later block that needs the model names it.
"""

from kraft.container.attributes import Attribute, find_attribute
from kraft.container.records import Record, explained
from kraft.container.resources import Resources
from kraft.errors import CorruptError, KraftError, LimitError, ModelError, NewerFormatError
from kraft.models.piece import OutsideModel

MAX_MODEL_BYTES = 32 << 20
MAX_WORK = 1 << 22
"""Multiplications for each byte, which bounds the time that any archive can ask for."""
SAMPLES_PER_BYTE = 256
"""Loading decodes the samples, so a small file must not stand for many."""


def embeddable_file(model: OutsideModel | None) -> bytes:
    """The file of a model that an archive can carry."""
    from kraft.models.kmodel import KModel

    if not isinstance(model, KModel):
        raise ModelError("only a model from kraft-train can be embedded; name one as the model")
    work = model.network.architecture.work if model.network else 0
    if len(model.stored) > MAX_MODEL_BYTES or work > MAX_WORK:
        raise ModelError(
            f"the model {model.id} is over 32 MiB or {MAX_WORK:,} multiplications a byte, which "
            "is too large to embed; keep it beside the archive, or train a smaller one"
        )
    if model.primed.size > SAMPLES_PER_BYTE * len(model.stored):
        raise ModelError(
            f"the samples of the model {model.id} repeat too much to embed it; "
            "keep it beside the archive, or train it on fewer of them"
        )
    return model.stored


def _at_hand(resources: Resources, name: str) -> OutsideModel | None:
    models = resources.model, resources.carried
    return next((each for each in models if each and each.id == name), None)


def _load(stored: bytes, resources: Resources) -> OutsideModel:
    from kraft.models.kmodel import KModel
    from kraft.models.primed import file

    def require(memory: int) -> None:
        resources.require(memory, "its model", "raise the memory limit if you trust the data")

    try:
        file.unseal(stored)
        known = _at_hand(resources, file.model_id(stored).hex())
        most_samples = SAMPLES_PER_BYTE * len(stored)
        model = known or KModel.read(stored, require, most_samples)
        embeddable_file(model)
    except (LimitError, NewerFormatError):
        raise
    except KraftError as error:
        cause = str(error).partition(";")[0]
        raise CorruptError(f"the model in it is unsound ({cause})") from None
    return model


def awaits_model(record: Record, resources: Resources) -> bool:
    """Whether a block cannot be admitted before the first of its frame."""
    with explained():
        value = find_attribute(record.body, Attribute.MODEL)
    return value is not None and bool(record.head.tag) and not _at_hand(resources, value.hex())


def resources_for(record: Record, resources: Resources) -> Resources:
    """`resources` with the model that the block's frame carries, if the block uses that."""
    with explained():
        if (value := find_attribute(record.body, Attribute.MODEL)) is None:
            return resources
        if not record.head.tag:
            resources.carried = _load(bytes(value), resources)
        model = _at_hand(resources, value.hex()) if record.head.tag else resources.carried
        if not model:
            raise CorruptError("a block needs the model that its frame's first block should carry")
    return resources.with_model(model)
