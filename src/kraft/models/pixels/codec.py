"""The payload of the pixel family: a recipe, a list of rasters, then their range code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kraft.errors import CorruptError
from kraft.models.piece import Bytes, Progress, scaled
from kraft.models.pixels.engine import MAX_WIDTH, Engine, Shape, memory_needed
from kraft.models.pixels.layouts import MAX_PIXELS, Layout
from kraft.models.pixels.planes import Reduction, Samples, write_samples
from kraft.models.pixels.presets import read_recipe, write_recipe
from kraft.models.pixels.recipe import Recipe
from kraft.support.wire import Fields, varints

MAX_RASTERS = 1 << 13
_NEW_LAYOUT, _NEW_REDUCTION, _ALL_NEW = 1, 2, 3


@dataclass(frozen=True)
class Entry:
    layout: Layout
    reduction: Reduction

    def tiles(self) -> Iterator[tuple[slice, Shape]]:
        """The columns and the shape of each part that is coded. Constant rasters have none."""
        height, width, _ = self.layout.shape
        count = -(-width // MAX_WIDTH)
        for index in range(count * bool(self.reduction.planes)):
            left, right = width * index // count, width * (index + 1) // count
            yield slice(left, right), Shape(height, right - left, self.reduction.top)


def _write_entries(entries: Sequence[Entry]) -> bytes:
    parts, last = [varints(len(entries))], None
    for entry in entries:
        layout = b"" if last and last.layout == entry.layout else entry.layout.to_bytes()
        reduction = (
            b"" if last and last.reduction == entry.reduction else entry.reduction.to_bytes()
        )
        parts += (
            varints(_NEW_LAYOUT * bool(layout) + _NEW_REDUCTION * bool(reduction)),
            layout,
            reduction,
        )
        last = entry
    return b"".join(parts)


def _read_entries(fields: Fields, size: int) -> list[Entry]:
    entries: list[Entry] = []
    for _ in range(fields.number("number of rasters", 1, MAX_RASTERS)):
        news = fields.choice("change of raster", range(_ALL_NEW + 1))
        if not entries and news != _ALL_NEW:
            raise CorruptError("the first raster of a piece is not described")
        layout = Layout.read(fields) if news & _NEW_LAYOUT else entries[-1].layout
        reduction = (
            Reduction.read(fields, layout) if news & _NEW_REDUCTION else entries[-1].reduction
        )
        if not reduction.suits(layout):
            raise CorruptError("the planes of a raster do not suit its samples")
        entries.append(Entry(layout, reduction))
    if len({each.reduction.planes for each in entries} - {0}) > 1:
        raise CorruptError("the rasters of a piece differ in their number of planes")
    layouts = [each.layout for each in entries]
    if (
        sum(each.size for each in layouts) != size
        or sum(each.pixels for each in layouts) > MAX_PIXELS
    ):
        raise CorruptError("the rasters of a piece do not fit it")
    return entries


def _shapes(entries: Sequence[Entry]) -> list[Shape]:
    return [shape for entry in entries for _, shape in entry.tiles()]


def read_header(fields: Fields, size: int) -> tuple[Recipe, list[Entry]]:
    """All of a payload that comes before its code."""
    return read_recipe(fields), _read_entries(fields, size)


def engine_for(recipe: Recipe, entries: Sequence[Entry]) -> Engine | None:
    """None if every raster is constant."""
    shapes = _shapes(entries)
    return (
        Engine(recipe, max(each.reduction.planes for each in entries), shapes) if shapes else None
    )


def tiles_of(entries: Sequence[Entry], rasters: Sequence[Samples]) -> Iterator[Samples]:
    """The parts of `rasters` that go with the engine's images."""
    for entry, raster in zip(entries, rasters, strict=True):
        yield from (raster[:, columns] for columns, _ in entry.tiles())


def encode(
    recipe: Recipe, entries: Sequence[Entry], planes: Sequence[Samples], progress: Progress
) -> bytes | None:
    """The payload for rasters with equally many planes, or None if it is no shorter than they."""
    size = sum(each.layout.size for each in entries)
    header = write_recipe(recipe) + _write_entries(entries)
    if not (engine := engine_for(recipe, entries)):
        progress(size)
        return header if len(header) < size else None
    for image, tile in zip(engine.images, tiles_of(entries, planes), strict=True):
        image[:] = tile
    code = engine.encode(size, scaled(progress, engine.pixels, size))
    return None if code is None or len(header) + len(code) >= size else header + code.tobytes()


def decode(payload: memoryview, size: int, progress: Progress) -> Bytes:
    fields = Fields(payload)
    recipe, entries = read_header(fields, size)
    images: Iterator[Samples] = iter([])
    if engine := engine_for(recipe, entries):
        engine.decode(fields.rest(), scaled(progress, engine.pixels, size))
        images = iter(engine.images)
    else:
        progress(size)
    rasters = []
    for entry in entries:
        samples = np.empty(
            entry.layout.shape, np.uint16 if entry.layout.sample.bits > 8 else np.uint8
        )
        tiles = [(samples[:, columns], next(images)) for columns, _ in entry.tiles()]
        for place, planes in tiles or [(samples, samples[..., :0])]:
            entry.reduction.restore(planes, place)
        rasters.append(write_samples(entry.layout, samples))
    return rasters[0] if len(rasters) == 1 else np.concatenate(rasters)


def decoding_memory(payload: memoryview, size: int) -> int:
    fields = Fields(payload)
    recipe, entries = read_header(fields, size)
    shapes = _shapes(entries)
    samples = max(each.layout.pixels * each.layout.channels for each in entries)
    return (memory_needed(recipe, shapes) if shapes else 0) + 2 * size + 8 * samples + len(payload)
