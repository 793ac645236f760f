"""The mixing family: its presets, every feature, trees, transforms and each kind of content."""

import samples
from archives import noise
from golden.parts import as_array, compressed, of_pieces
from mixing.recipes import FIXED, medley, payload

from kraft.encoder.choice import Choice, count_bytes, describe
from kraft.encoder.levels import LEVELS
from kraft.encoder.recipes import Content
from kraft.models.piece import Codec

KINDS = [
    (Choice(Content.PROSE), samples.russian(3000)),
    (Choice(Content.MARKUP), samples.markup(3000)),
    (Choice(Content.LOG, ord(" ")), b"\n".join(samples.events(40))),
    (Choice(Content.TABLE, ord(";")), samples.table(3000, separator=";")),
    (Choice(Content.DNA), samples.dna(2000)),
    (Choice(Content.RECORD, 0, 23), samples.records(3000)),
    (Choice(Content.X86), samples.machine_code(2000)),
    (Choice(Content.RASTER, 0, 300, 2), samples.raster(2000)),
]


def files():
    data = medley(300)
    for name, (prepare, recipe) in FIXED.items():
        own = data if recipe.contexts else noise(100)
        coded = Codec.MIXING, payload(*prepare(own, recipe)), own
        yield of_pieces(f"mixing-{name.replace(' ', '-')}.kft", [coded])
    for choice, data in KINDS:
        described = describe(
            as_array(data), count_bytes(as_array(data)), choice, LEVELS[9].mixing, small=False
        )
        coded = Codec.MIXING, payload(*described), data
        yield of_pieces(f"mixing-{choice.kind.value}.kft", [coded])
    yield compressed("mixing-long.kft", samples.sentences(140_000))
