"""A byte transformer: its architecture and its quantised weights, all within bounds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.errors import ModelError
from kraft.models.byte_transformer import taps as tapping
from kraft.models.byte_transformer.taps import MAX_TAPS, Tap, Triple
from kraft.models.piece import Bytes
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.rope import TURN_BITS
from kraft.models.transformer.shape import BYTE_LEVELS, MAX_WEIGHT, SMALLEST_PEAK, Shape

SYMBOLS = 256
GRAIN = 16
"""Every size is a multiple of this, so that it fills whole vectors."""
MAX_SIZE = 1024
MAX_LAYERS = 16
MAX_PARAMETERS = 1 << 24
MAX_SPAN = 1 << 13
"""The most bytes within the horizon."""
MAX_IMAGE_BYTES = 1 << 20

_STEP_RANGE = SMALLEST_PEAK / (BYTE_LEVELS + 1), MAX_WEIGHT / BYTE_LEVELS


@dataclass(frozen=True)
class Architecture:
    """The exact transformer over bytes, whose input is the sum of its taps' rows."""

    shape: Shape
    pattern: Pattern
    taps: tuple[Tap, ...]
    image: Triple | None = None
    """Rows, columns and channels. Each image is a stream of its own."""

    def __post_init__(self) -> None:
        shape, pattern = self.shape, self.pattern
        if shape.vocabulary != SYMBOLS or shape.tied or shape.biased or shape.layers > MAX_LAYERS:
            raise ModelError(f"it must have up to {MAX_LAYERS} plain layers that predict bytes")
        sizes = [shape.width, shape.hidden, shape.head_size, shape.heads * shape.head_size]
        sizes += pattern.block, pattern.slots * pattern.block
        if any(size % GRAIN or size > MAX_SIZE for size in sizes):
            raise ModelError(f"its sizes must be multiples of {GRAIN}, up to {MAX_SIZE}")
        if pattern.horizon * pattern.block > min(shape.trained_length, MAX_SPAN):
            raise ModelError(f"its horizon must be within its trained length and {MAX_SPAN} bytes")
        if not 1 <= len(self.taps) <= MAX_TAPS or self.parameters > MAX_PARAMETERS:
            raise ModelError(f"it must have 1 to {MAX_TAPS} taps, and {MAX_PARAMETERS:,} weights")
        if self.image and not (min(self.image) > 0 and self.image_bytes <= MAX_IMAGE_BYTES):
            raise ModelError(f"its images must have 1 to {MAX_IMAGE_BYTES:,} bytes")

    @property
    def image_bytes(self) -> int:
        """The size of one image, or 0 for text."""
        return math.prod(self.image) if self.image else 0

    @property
    def embedding_rows(self) -> int:
        return sum(tap.rows for tap in self.taps)

    @property
    def matrices(self) -> dict[str, tuple[int, int]]:
        """The inputs and outputs of each matrix, in the order of their use."""
        shape, width = self.shape, self.shape.width
        each_layer = {
            "heads": (width, (shape.heads + 2 * shape.key_heads) * shape.head_size),
            "merge": (shape.heads * shape.head_size, width),
            "up": (width, 2 * shape.hidden),
            "down": (shape.hidden, width),
        }
        layers = {f"{n}.{k}": size for n in range(shape.layers) for k, size in each_layer.items()}
        return {"embedding": (width, self.embedding_rows), **layers, "output": (width, SYMBOLS)}

    @property
    def layout(self) -> dict[str, tuple[type[np.generic], tuple[int, ...]]]:
        """The type and shape of every tensor."""
        layout: dict[str, tuple[type[np.generic], tuple[int, ...]]] = {}
        for name, (inputs, outputs) in self.matrices.items():
            layout[name] = np.int8, (inputs, outputs)
            layout[f"{name}.steps"] = np.float32, (outputs,)
            if name.endswith(("heads", "up", "output")):
                layout[f"{name}.gains"] = np.float32, (inputs,)
        return {**layout, "angles": (np.int64, (self.shape.head_size // 2,))}

    @property
    def parameters(self) -> int:
        """How many weights the matrices have."""
        return sum(map(math.prod, self.matrices.values()))

    @property
    def work(self) -> int:
        """The multiplications for each byte."""
        shape, visible = self.shape, self.pattern.slots * self.pattern.block
        attention = 2 * shape.layers * shape.heads * shape.head_size * visible
        return self.parameters - shape.width * self.embedding_rows + attention

    def tap_rows(self, streams: Bytes) -> NDArray[np.int64]:
        """From bytes (streams, n) to the rows (streams, n, taps) that predict each of them."""
        return tapping.tap_rows(tapping.tap_table(self.taps, self.image), streams)


def _within_bounds(name: str, tensor: NDArray[Any]) -> bool:
    """These keep every activation finite, and the same where subnormals are flushed."""
    if name == "angles":
        return bool(np.all((tensor >= 0) & (tensor < 1 << TURN_BITS)))
    if name.endswith(".steps"):
        return bool(np.all((tensor >= _STEP_RANGE[0]) & (tensor <= _STEP_RANGE[1])))
    if name.endswith(".gains"):
        sizes = np.abs(tensor[tensor.view(np.int32) << 1 != 0])
        return bool(np.all((sizes >= SMALLEST_PEAK) & (sizes <= MAX_WEIGHT)))
    return bool(tensor.min() >= -BYTE_LEVELS)


@dataclass(frozen=True, eq=False)
class Network:
    """The tensors are named and laid out as those of `transformer.weights.Weights`."""

    architecture: Architecture
    tensors: dict[str, NDArray[Any]]

    def __post_init__(self) -> None:
        layout = self.architecture.layout
        for name in sorted(layout.keys() | self.tensors.keys()):
            tensor = self.tensors.get(name)
            if tensor is None or layout.get(name) != (tensor.dtype.type, tensor.shape):
                raise ModelError(f"its tensor {name} is not as its architecture says")
            if not _within_bounds(name, tensor):
                raise ModelError(f"its tensor {name} holds a number that is out of bounds")
