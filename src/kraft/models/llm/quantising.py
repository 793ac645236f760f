"""From a checkpoint's configuration and tensors to quantised weights.

The result enters the model's hash. For a checkpoint that was once accepted, it never changes.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.errors import ModelError
from kraft.models.llm.architectures import Config, Names, describe
from kraft.models.transformer.shape import BYTE_LEVELS, MAX_WEIGHT, SMALLEST_PEAK, Shape
from kraft.models.transformer.weights import Floats, Weights

OUTPUT = "lm_head.weight"
_SLICE_ROWS = 256
_FINEST = np.float32(2.0**-20)


class _Quantiser:
    def __init__(self, names: Names, shape: Shape, read: Callable[[str], NDArray[Any]]) -> None:
        self._names, self._shape, self._read = names, shape, read
        self.tensors: dict[str, NDArray[Any]] = {}

    def source(self, name: str, *size: int) -> Floats:
        tensor = np.asarray(self._read(name if name == OUTPUT else self._names.prefix + name))
        if tensor.dtype.kind != "f":
            raise ModelError(f"{name} is already quantised; use the model's original weights")
        if tensor.shape != size:
            raise ModelError(f"{name} has the shape {tensor.shape} in place of {size}")
        if not -MAX_WEIGHT <= tensor.min() <= tensor.max() <= MAX_WEIGHT:
            raise ModelError(f"{name} holds NaN or a number beyond {MAX_WEIGHT:.0f}")
        return tensor.astype(np.float32, copy=False)

    def reals(self, name: str, *parts: Floats) -> None:
        joined = np.concatenate(parts)
        # A processor that flushes subnormals must arrive at the same hash.
        self.tensors[name] = np.where(np.abs(joined) < SMALLEST_PEAK, np.float32(0), joined)

    def matrix(self, name: str, rows: Floats) -> None:
        """`rows` has one for each output."""
        whole, steps = np.empty(rows.shape[::-1], np.int8), np.empty(len(rows), np.float32)
        for first in range(0, len(rows), _SLICE_ROWS):
            part = slice(first, first + _SLICE_ROWS)
            peaks = np.maximum(np.abs(rows[part]).max(1), SMALLEST_PEAK)
            steps[part] = peaks * np.float32(1 / BYTE_LEVELS)
            whole[:, part] = np.rint(rows[part] / steps[part, None]).astype(np.int8).T
        self.tensors |= {name: whole, f"{name}.steps": steps}

    def norm(self, name: str, module: str, scales: Floats | int = 1) -> None:
        width = self._shape.width
        self.reals(f"{name}.gains", self.source(f"{module}.weight", width) * scales)
        if self._shape.layer_norm:
            self.reals(f"{name}.shifts", self.source(f"{module}.bias", width) * scales)

    def linear(self, name: str, modules: list[str], inputs: int, outputs: list[int]) -> None:
        """Join the modules into one matrix. A single module has all the outputs."""
        shape, order = self._shape, -1 if self._names.transposed else 1
        sizes = dict(zip(modules, outputs if len(modules) > 1 else [sum(outputs)], strict=True))
        parts = [self.source(f"{x}.weight", *(size, inputs)[::order]) for x, size in sizes.items()]
        self.matrix(name, np.vstack([each.T if order < 0 else each for each in parts]))
        if shape.all_biased or (shape.biased and name.endswith("heads")):
            self.reals(f"{name}.bias", *(self.source(f"{x}.bias", n) for x, n in sizes.items()))

    def head_norms(self, name: str, modules: list[str]) -> None:
        """Keys keep only 8 bits, so the size of each pair's gains moves to the queries."""
        queries, keys = (self.source(f"{x}.weight", self._shape.head_size) for x in modules)
        sizes = np.tile(np.maximum(np.abs(keys).reshape(2, -1).max(0), _FINEST), 2)
        self.reals(f"{name}.head_gains", queries * sizes, keys / sizes)

    def layer(self, number: int) -> None:
        names, shape, width = self._names, self._shape, self._shape.width
        queries, keys = shape.heads * shape.head_size, shape.key_heads * shape.head_size

        def within(*modules: str) -> list[str]:
            return [f"{names.layers}.{number}.{each}" for each in modules]

        for name, module in zip(("heads", "up"), within(*names.norms), strict=True):
            self.norm(f"{number}.{name}", module)
        if shape.normed_heads:
            self.head_norms(f"{number}.heads", within(*names.head_norms))
        self.linear(f"{number}.heads", within(*names.heads), width, [queries, keys, keys])
        self.linear(f"{number}.merge", within(names.merge), queries, [width])
        self.linear(f"{number}.up", within(*names.up), width, [shape.hidden] * len(names.up))
        self.linear(f"{number}.down", within(names.down), shape.hidden, [width])


def _evened(rows: Floats) -> tuple[Floats, Floats]:
    """The output's rows less their mean, which a softmax ignores, over each channel's mean size.

    Layer normalisation leaves a few huge channels, where 8 bits of the rows as they are would blur
    every logit. The sizes go into its gains and shifts.
    """

    def means(values: Floats) -> Floats:
        sums = np.rint(values / _FINEST).sum(0, np.float64)  # Whole numbers add up exactly.
        return (sums / len(values)).astype(np.float32) * _FINEST  # type: ignore[no-any-return]

    centred = rows - means(rows)
    sizes = np.maximum(means(np.abs(centred)), _FINEST)
    return centred / sizes, sizes


def quantise_checkpoint(config: Config, read: Callable[[str], NDArray[Any]]) -> Weights:
    """The exact form of a checkpoint, given its config.json and its tensors by name."""
    names, shape, angles = describe(config)
    out, size = _Quantiser(names, shape, read), (shape.vocabulary, shape.width)
    out.matrix("embedding", rows := out.source(f"{names.embedding}.weight", *size))
    if shape.learned_positions:
        positions = out.source(f"{names.positions}.weight", shape.trained_length, shape.width)
        out.reals("positions", positions)
    for layer in range(shape.layers):
        out.layer(layer)
    rows = rows if shape.tied else out.source(OUTPUT, *size)
    scales: Floats | int = 1
    if shape.layer_norm:
        (rows, scales), shape = _evened(rows), dataclasses.replace(shape, tied=False)
    out.norm("output", names.final_norm, scales)
    if not shape.tied:
        out.matrix("output", rows)
    return Weights(shape, out.tensors | {"angles": angles})
