"""One loop over blocks that serves encoding and decoding, for a run of strips in turn."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from kraft.coders import range_steps
from kraft.jit import Array, arenas, i64, kernel
from kraft.models.jpeg import blocks, refiner
from kraft.models.jpeg.blocks import Tables
from kraft.models.jpeg.recipe import Recipe
from kraft.models.jpeg.strips import Header, Strip
from kraft.models.jpeg.window import BLOCK, Around, Planes
from kraft.models.mixing import network
from kraft.models.piece import Progress

_SLICE = 1 << 14


@kernel
def _run(
    state: Array,
    tables: Tables,
    ring: Array,
    planes: Planes,
    rows: tuple[int, int, int, int],
    position: int,
) -> tuple[int, float]:
    """Code some rows of a component, whose values start at `position`, as far as there are any.

    Return where they stop, and the length of the code so far.
    """
    model, (starts, lengths, values), (first, width, top, bottom) = state[0], planes, rows
    if not model.coder[range_steps.SPAN]:
        range_steps.start(model.coder, tables.code, model.decoding)
    for y in range(top, bottom):
        here, there = 1 + (y & 1) * (width + 2), 1 + (~y & 1) * (width + 2)
        for x in range(width):
            if position == len(values):
                break
            index, own, above = first + y * width + x, here + x, there + x
            around = Around(ring[own], ring[above], ring[own - 1], ring[above - 1], ring[above + 1])
            block = values[position : position + (64 if model.decoding else i64(lengths[index]))]
            lengths[index] = blocks.code_block(model, tables, planes, around, x, y, block)
            starts[index] = position
            position += i64(lengths[index])
    return position, range_steps.bits_spent(model.coder)


@kernel
def _finish(state: Array, code: Array) -> int:
    return range_steps.finish(state[0].coder, code)


def _fitted(recipe: Recipe, headers: Sequence[Header]) -> Recipe:
    """`recipe` with no more slots than its strips can use. This is part of the format."""
    bits = max(sum(each.value_count for each in headers).bit_length() + 2, 8)
    mixer = dataclasses.replace(recipe.mixer, slot_bits=min(recipe.mixer.slot_bits, bits))
    return dataclasses.replace(recipe, mixer=mixer)


def _layout(recipe: Recipe, headers: Sequence[Header]) -> arenas.Layout:
    recipe = _fitted(recipe, headers)
    return [
        (1, blocks.MODEL),
        (2 * (max(each.widest for each in headers) + 2), BLOCK),
        (max(each.block_count for each in headers), np.int32),
        (network.slot_words(recipe.mixer), np.int16),
        (network.weight_count(recipe.mixer, len(recipe.mixer.contexts) + 1), np.float32),
        (refiner.weight_count(recipe), np.float32),
    ]


def memory_needed(recipe: Recipe, headers: Sequence[Header]) -> int:
    return arenas.bytes_needed(_layout(recipe, headers))


class Engine:
    """An adaptive model for strips with these headers. Each gains from those before it.

    Progress counts blocks.
    """

    def __init__(
        self,
        recipe: Recipe,
        headers: Sequence[Header],
        code: Array,
        progress: Progress,
        *,
        decoding: bool,
    ) -> None:
        _, arrays = arenas.allocate(_layout(recipe, headers))
        self._state, self._ring, self._starts, *tables = arrays
        self._tables, self._model = Tables._make([*tables, code]), self._state[0]
        blocks.configure(self._state, self._tables, _fitted(recipe, headers))
        self._model["decoding"], self._progress, self._spent = decoding, progress, 0.0

    def code(self, strip: Strip) -> list[float]:
        """Write or fill a strip whose arrays are writable. Return the bits of each component."""
        header, planes, position = strip.header, (self._starts, strip.lengths, strip.values), 0
        firsts, bits = [0, *itertools.accumulate(header.block_counts)], []
        for index, (across, down, _) in enumerate(header.components):
            width, height, before = header.columns * across, header.rows * down, self._spent
            self._begin_component(header, index, firsts)
            self._ring[: 2 * (width + 2)].view(np.uint8)[:] = 0
            for top in range(0, height, step := _SLICE // width + 1):
                rows = firsts[index], width, top, min(top + step, height)
                position, self._spent = _run(
                    self._state, self._tables, self._ring, planes, rows, position
                )
                self._progress((rows[-1] - top) * width)
            bits.append(self._spent - before)
        return bits

    def finish(self) -> int:
        """The length of an encoder's code, which may be more than it had room for."""
        return _finish(self._state, self._tables.code)

    def _begin_component(self, header: Header, index: int, firsts: list[int]) -> None:
        """The guides are the first component and the one before, if their blocks tile ours."""
        window, own = self._model["window"], header.components[index]
        self._model["component"], window["quantisers"] = index, _quantisers(own.quantisers)
        window["reciprocals"] = 1 / window["quantisers"]
        for rank, (guide, source) in enumerate(zip(window["guides"], (0, index - 1), strict=True)):
            across, down, quantisers = header.components[source]
            used = index > rank and not across % own.across and not down % own.down
            guide["across"], guide["down"] = across // own.across, used * down // own.down
            guide["first"], guide["width"] = firsts[source], header.columns * across
            guide["quantisers"] = _quantisers(quantisers)


def _quantisers(stored: bytes) -> Array:
    return np.maximum(np.frombuffer(stored, np.uint8), 1)
