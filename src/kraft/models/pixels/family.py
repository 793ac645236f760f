"""The pixel family as the container and `kraft.explain` see it."""

from collections.abc import Iterator

import numpy as np

from kraft.models.costs import Bits, Costs, Raster, counted
from kraft.models.piece import Bytes, scaled
from kraft.models.pixels import codec
from kraft.models.pixels.codec import Entry
from kraft.models.pixels.layouts import Layout, Sample
from kraft.models.pixels.planes import read_samples
from kraft.models.pixels.presets import PRESETS, ImageKind
from kraft.models.table import Context, Family, StoredPiece
from kraft.support.wire import Fields

_KINDS = {
    ImageKind.PHOTO: "photos",
    ImageKind.MIXED: "photos with flat parts",
    ImageKind.DRAWN: "drawings",
}


def _for_bytes(layout: Layout, bits: Bits) -> Bits:
    if layout.sample == Sample.BIT:
        return bits.reshape(-1, 8).sum(1)  # type: ignore[no-any-return]
    width = layout.size // layout.pixels
    return np.repeat(bits / np.float32(width), width)


def _detail(entries: list[Entry]) -> str:
    if len(entries) > 1:
        return counted(len(entries), "image")
    layout = entries[0].layout
    channels = counted(layout.channels, "channel")
    return f"{layout.width} x {layout.height}, {channels} of {counted(layout.sample.bits, 'bit')}"


def _rasters(data: Bytes, planes: list[tuple[Layout, Bits]]) -> Iterator[Raster]:
    for layout, bits in planes:
        yield Raster(read_samples(layout, data[: layout.size]), layout.sample.bits, bits)
        data = data[layout.size :]


def _costs(piece: StoredPiece, data: Bytes, context: Context) -> Costs:
    """What each pixel costs, read off the range coder while the payload is decoded."""
    fields, size, progress = Fields(piece.payload), piece.size, context.progress
    recipe, entries = codec.read_header(fields, size)
    description = fields.position
    planes = [np.zeros(each.layout.shape[:2], np.float32) for each in entries]
    if engine := codec.engine_for(recipe, entries):
        measured = engine.measure(fields.rest(), scaled(progress, engine.pixels, size))
        for tile, own in zip(codec.tiles_of(entries, planes), measured, strict=True):
            tile[:] = own
    rasters = [(entry.layout, own) for entry, own in zip(entries, planes, strict=True)]
    model = "pixel model"
    for index, preset in enumerate(PRESETS.values()):
        if preset == recipe:
            model = f"pixel model for {_KINDS[ImageKind(index % len(ImageKind))]}"
    bits = np.concatenate([_for_bytes(*each) for each in rasters])
    return Costs(model, _detail(entries), description, bits, rasters=_rasters(data, rasters))


FAMILY = Family(
    lambda piece, context: codec.decode(piece.payload, piece.size, context.progress),
    lambda piece: codec.decoding_memory(piece.payload, piece.size),
    _costs,
)
