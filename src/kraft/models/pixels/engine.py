"""One loop over pixels that serves encoding and decoding, for a run of images in turn."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kraft.coders import range_steps
from kraft.coders.range_steps import Buffer
from kraft.jit import Array, Record, arenas, inline, kernel, u64
from kraft.models.costs import Bits
from kraft.models.mixing import network
from kraft.models.piece import Bytes, Progress
from kraft.models.pixels import (
    bias_correction,
    bins,
    choices,
    refiner,
    regression,
    samples,
)
from kraft.models.pixels import window as looking
from kraft.models.pixels.layouts import MAX_CHANNELS
from kraft.models.pixels.recipe import Recipe
from kraft.models.pixels.tables import CURSOR, Tables

MAX_WIDTH = 4096
"""Wider rasters are cut into tiles, so this is part of the format."""
_SLICE = 1 << 16
_UNMEASURED = np.empty(0)


class Shape(NamedTuple):
    height: int
    width: int
    top: int
    """The greatest value that a sample may have."""


@inline
def _code_pixel(sampler: Record, chooser: Record, tables: Tables, cursor: Record) -> bool:
    """Put the pixel's colour in its place. Tell whether it was coded sample by sample."""
    way = choices.ESCAPE
    if chooser.table_count:
        if choices.ask_gate(chooser, tables, cursor):
            return False
        way = choices.choose(chooser, tables, cursor)
    if way == choices.ESCAPE:
        tables.colours[cursor.position] = samples.code_pixel(sampler, tables, cursor)
    else:
        tables.colours[cursor.position] = chooser.candidates[way]
    if chooser.table_count:
        choices.learn(chooser, tables, cursor, way)
    return way == choices.ESCAPE


@inline
def _begin_row(sampler: Record, tables: Tables, y: int, width: int) -> None:
    looking.begin_row(sampler.window, tables.ring, y, width)
    for index in range(sampler.fit_count):
        sampler.fits[index].until = 0


@inline
def _visit(sampler: Record, chooser: Record, tables: Tables, cursor: Record) -> None:
    """Code the pixel at the cursor, and see that the window has its samples."""
    window, colours, position = sampler.window, tables.colours, cursor.position
    cursor.wanted = colours[u64(position)]
    for index in range(4):
        cursor.around[index] = colours[u64(position - chooser.distances[index])]
    if not _code_pixel(sampler, chooser, tables, cursor):
        for channel in range(window.channels):
            looking.keep(window, tables.ring, cursor.x, colours[u64(position)], channel, 0.0)


@kernel
def _run(
    states: tuple[Array, Array, Array], tables: Tables, first: int, stop: int, spent: Array
) -> int:
    """Code some rows of an image. After the last pixel of all, an encoder returns its length.

    Unless `spent` is empty, it gets the length of the code after each pixel.
    """
    cursor, sampler, chooser = states[0][0], states[1][0], states[2][0]
    if not cursor.coder[range_steps.SPAN]:
        range_steps.start(cursor.coder, tables.code, cursor.decoding)
    for y in range(first, stop):
        _begin_row(sampler, tables, y, cursor.width)
        for x in range(cursor.width):
            cursor.x, cursor.y = x, y
            _visit(sampler, chooser, tables, cursor)
            if len(spent):
                spent[cursor.position] = range_steps.bits_spent(cursor.coder)
            cursor.position += 1
    finished = cursor.position == len(tables.colours) and not cursor.decoding
    return range_steps.finish(cursor.coder, tables.code) if finished else 0


def _fitted(recipe: Recipe, pixels: int) -> Recipe:
    """`recipe` with tables no larger than `pixels` can use. This is part of the format."""
    bits = max(pixels.bit_length(), 8)
    mixers: dict[str, Any] = {
        name: dataclasses.replace(
            mixer, slot_bits=min(mixer.slot_bits, bits + 4), set_bits=min(mixer.set_bits, bits)
        )
        for name, mixer in (("samples", recipe.samples), ("choices", recipe.choices))
    }
    return dataclasses.replace(
        recipe,
        table_bits=min(recipe.table_bits, bits + 1),
        correction_bits=min(recipe.correction_bits, bits + 4),
        **mixers,
    )


def _extent(shapes: Sequence[Shape]) -> tuple[int, int, int]:
    """The number of pixels, the greatest width, and the margin of zeros that comes before them."""
    width = max(each.width for each in shapes)
    return sum(each.height * each.width for each in shapes), width, looking.RING_ROWS * (width + 1)


def _layout(recipe: Recipe, shapes: Sequence[Shape]) -> arenas.Layout:
    """The length and type of the three states, and of each of the `Tables` but the code."""
    pixels, width, margin = _extent(shapes)
    recipe = _fitted(recipe, pixels)
    for_samples, for_choices, choosing = recipe.samples, recipe.choices, bool(recipe.orders)
    sample_inputs = len(for_samples.contexts) + bins.guess_count(recipe)
    choice_inputs = len(for_choices.contexts) + choices.guess_count(recipe)
    return [
        (1, CURSOR),
        (1, samples.SAMPLER),
        (1, choices.CHOOSER),
        (margin + pixels, np.int64),
        (looking.ring_size(width), np.int32),
        (looking.energy_size(width), np.float32),
        (sum(regression.table_size(each, width) for each in recipe.predictors), np.float32),
        (refiner.weight_count(recipe), np.float32),
        (bias_correction.table_size(recipe), np.float32),
        (network.slot_words(for_samples), np.int16),
        (network.weight_count(for_samples, sample_inputs), np.float32),
        (network.slot_words(for_choices) * choosing, np.int16),
        (network.weight_count(for_choices, choice_inputs) * choosing, np.float32),
        (len(recipe.orders) << recipe.table_bits, np.int64),
        (width + 1, choices.COLUMN),
    ]


def memory_needed(recipe: Recipe, shapes: Sequence[Shape]) -> int:
    return arenas.bytes_needed(_layout(recipe, shapes))


class Engine:
    """An adaptive model for images of the given shapes. Each gains from those before it.

    Attributes:
        images: an array of (height, width, channels) for each shape. An encoder fills them first.
    """

    def __init__(self, recipe: Recipe, channels: int, shapes: Sequence[Shape]) -> None:
        pixels, width, self._margin = _extent(shapes)
        _, arrays = arenas.allocate(_layout(recipe, shapes))
        self._states = arrays[0], arrays[1], arrays[2]
        self._tables, self._shapes, self.pixels = Tables._make([*arrays[3:], None]), shapes, pixels
        recipe = _fitted(recipe, pixels)
        samples.configure(arrays[1][0], self._tables, recipe, channels, width)
        choices.configure(arrays[2][0], recipe)
        lanes = self._tables.colours[self._margin :].view("<u2").reshape(-1, MAX_CHANNELS)
        self.images = [each[..., :channels] for each in self._by_image(lanes)]

    def encode(self, room: int, progress: Progress) -> Bytes | None:
        """The range code, or None if it is longer than `room`. Progress counts pixels."""
        buffer = np.empty(room, np.uint8)
        length = self._walk(buffer, progress, decoding=False)
        return buffer[:length] if length <= room else None

    def decode(self, code: memoryview, progress: Progress) -> None:
        self._walk(np.array(code, np.uint8), progress, decoding=True)

    def measure(self, code: memoryview, progress: Progress) -> list[Bits]:
        """Decode, and return the bits of each image's pixels."""
        spent = np.zeros(len(self._tables.colours))
        self._walk(np.array(code, np.uint8), progress, decoding=True, spent=spent)
        bits = np.diff(spent[self._margin - 1 :]).astype(np.float32)
        return [each[..., 0] for each in self._by_image(bits)]

    def _by_image(self, values: Array) -> list[Array]:
        """From what each pixel has in turn, to an array of (height, width, that) for each shape."""
        ends = np.cumsum([each.height * each.width for each in self._shapes])
        parts = zip(np.split(values, ends[:-1]), self._shapes, strict=True)
        return [part.reshape(shape.height, shape.width, -1) for part, shape in parts]

    def _walk(
        self, buffer: Buffer, progress: Progress, *, decoding: bool, spent: Array = _UNMEASURED
    ) -> int:
        cursor, chooser = self._states[0][0], self._states[2][0]
        cursor["position"], cursor["decoding"] = self._margin, decoding
        tables, length = self._tables._replace(code=buffer), 0
        for height, width, top in self._shapes:
            cursor["width"], cursor["top"] = width, top
            choices.begin_image(chooser, tables.columns, width)
            for first in range(0, height, _SLICE // width):
                stop = min(first + _SLICE // width, height)
                length = _run(self._states, tables, first, stop, spent)
                progress((stop - first) * width)
        return length
