"""The mixing family as the container and `kraft.explain` see it."""

import numpy as np

from kraft.models.costs import Costs, counted, spread
from kraft.models.mixing import codec
from kraft.models.mixing.codec import Description
from kraft.models.mixing.costs import meter
from kraft.models.mixing.engine import Engine
from kraft.models.mixing.transforms import Pairs
from kraft.models.piece import Bytes, scaled
from kraft.models.table import Context, Family, StoredPiece
from kraft.support.wire import Fields


def _detail(description: Description) -> str:
    recipe = description.recipe
    words = [counted(len(recipe.contexts), "context"), counted(len(recipe.matches), "match", "es")]
    for each in description.transforms:
        pairs = isinstance(each, Pairs)
        words.append("pairs of bytes joined" if pairs else "call targets made absolute")
    return ", ".join(dict.fromkeys(words))


def _costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    fields = Fields(piece.payload)
    description = Description.read(fields, len(data))
    coded, widths = data, []
    for transform in description.transforms:
        coded = transform.apply(coded)
        if isinstance(transform, Pairs):
            width_of = np.ones(256, np.uint8)
            width_of[[code for code, _ in transform.codes]] = 2
            widths.append(width_of[coded])
    engine = Engine(description.recipe, description.tree, len(coded))
    bits = meter(engine, coded, scaled(context.progress, len(coded), len(data)))
    for each in reversed(widths):
        bits = spread(bits, each)
    name = context.names.get(description.recipe.contexts, "this data")
    return Costs(f"context mixing for {name}", _detail(description), fields.position, bits)


FAMILY = Family(
    lambda piece, context: codec.decode(piece.payload, piece.size, context.progress),
    lambda piece: codec.decoding_memory(piece.payload, piece.size),
    _costs,
)
