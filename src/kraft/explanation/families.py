"""From a stored piece to its costs. A family is imported when it is first needed."""

import dataclasses
from typing import TYPE_CHECKING, cast

from kraft.container.pieces import StoredPiece
from kraft.container.resources import Resources
from kraft.encoder.cookbook import Kind, recipe_for
from kraft.models.costs import Costs
from kraft.models.mixing import costs as mixing
from kraft.models.mixing.codec import Description
from kraft.models.mixing.presets import PRESETS, SMALL_BINARY, SMALL_TEXT
from kraft.models.piece import Bytes, Codec, Progress
from kraft.support.wire import Fields

if TYPE_CHECKING:
    from kraft.models.kmodel import Trained
    from kraft.models.llm.model import LanguageModel

_KINDS = {
    Kind.MARKUP: "markup or source code",
    Kind.LOG: "logs",
    Kind.TABLE: "tables",
    Kind.DNA: "DNA",
    Kind.RECORD: "binary records",
    Kind.X86: "x86 code",
    Kind.RASTER: "rows of samples",
    Kind.DENSE: "dense text",
    Kind.PACKED: "near-noise",
}


def _mixed(payload: memoryview, data: Bytes, level: int, progress: Progress) -> Costs:
    """An archive holds a recipe but not its name, so its contexts are looked up in the cookbook."""
    names = {recipe_for(kind, level).contexts: _KINDS.get(kind, kind.value) for kind in Kind}
    names[PRESETS[SMALL_TEXT].contexts] = "short text"
    names[PRESETS[SMALL_BINARY].contexts] = "short binary data"
    name = names.get(Description.read(Fields(payload), len(data)).recipe.contexts, "this data")
    costs = mixing.measure(payload, data, progress)
    return dataclasses.replace(costs, model=f"{costs.model} for {name}")


def _in_bulk(piece: StoredPiece, resources: Resources) -> Costs:
    if piece.codec == Codec.STORED:
        return Costs("stored", "", 0)
    if piece.codec == Codec.ARRAY_HEADER:
        return Costs("array header", "type and shape", 0)
    if piece.codec == Codec.DENSE:
        from kraft.models.lz_ans import codec as dense

        return dense.measure(piece.payload, piece.size)
    if piece.codec == Codec.ARRAY:
        from kraft.models.arrays import costs as arrays

        return arrays.measure(piece.payload, piece.size)
    from kraft.models.tensors import costs as tensors

    return tensors.measure(Codec(piece.codec), piece.payload, piece.size, resources.base)


def measure(
    piece: StoredPiece, data: Bytes, level: int, resources: Resources, progress: Progress
) -> Costs:
    """For a piece that holds `data`, and neither pixels nor a frame."""
    if piece.codec == Codec.MIXING:
        return _mixed(piece.payload, data, level, progress)
    if piece.codec in (Codec.PRIMED, Codec.LEARNED):
        return cast("Trained", resources.model).measure(piece.payload, data, progress)
    if piece.codec == Codec.LANGUAGE:
        from kraft.models.llm import costs as neural

        model = cast("LanguageModel", resources.model)
        return neural.measure(piece.payload, data, progress, model, level, resources.threads)
    progress(len(data))
    return _in_bulk(piece, resources)


def description_of_plain(piece: StoredPiece) -> int:
    """The bytes that a piece of plain bytes spends on its recipe."""
    fields = Fields(piece.payload)
    if piece.codec == Codec.MIXING:
        Description.read(fields, piece.size)
    return fields.position
