"""The transformer in PyTorch: one forward pass for whole texts and single tokens."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.shape import GELU_CUBIC, GELU_LINEAR, LIMB, LOG2_E
from kraft.models.transformer.torch_backend.arithmetic import (
    Rotation,
    exp2_,
    limbs,
    mean,
    root_mean_square,
    scalar,
)
from kraft.models.transformer.torch_backend.attention import Attention, scratch_for
from kraft.models.transformer.torch_backend.products import exact_floats, fastest_product, laid_out
from kraft.models.transformer.weights import Floats, Weights


class _Projection(NamedTuple):
    """A matrix, after normalisation if there are gains: by RMS or, with shifts, by layer."""

    matrix: Tensor
    steps: Tensor
    gains: Tensor | None
    shifts: Tensor | None
    bias: Tensor | None
    head_gains: Tensor | None


class _Layer(NamedTuple):
    heads: _Projection
    merge: _Projection
    up: _Projection
    down: _Projection


class TorchTransformer:
    """A `Transformer` on one of PyTorch's devices."""

    rows_per_pass, logits_at_once = 8192, 1 << 24

    def __init__(self, weights: Weights, device: str) -> None:
        self.shape, self.device = weights.shape, torch.device(device)
        self.angles = np.array(weights.tensors["angles"])
        tensors = {name: torch.tensor(x, device=device) for name, x in weights.tensors.items()}
        tensors |= {
            k: laid_out(x, self.device) for k, x in tensors.items() if x.dtype == torch.int8
        }
        output = "embedding" if self.shape.tied else "output"
        tensors["output"], tensors["output.steps"] = tensors[output], tensors[f"{output}.steps"]
        self._positions = tensors.get("positions")

        def projection(name: str) -> _Projection:
            optional = (tensors.get(f"{name}.{part}") for part in _Projection._fields[2:])
            return _Projection(tensors[name], tensors[f"{name}.steps"], *optional)

        self._embedding, self.output = projection("embedding"), projection("output")
        self.layers = [
            _Layer(*(projection(f"{layer}.{part}") for part in _Layer._fields))
            for layer in range(self.shape.layers)
        ]
        with exact_floats(self.device):
            self.product = fastest_product(self.device)

    def streams(
        self, pattern: Pattern, count: int, length: int, threads: int = 1
    ) -> "TorchStreams":
        return TorchStreams(self, pattern, count, length)

    def embed(self, tokens: Tensor, position: int) -> Tensor:
        """From (streams, n) to (streams * n, width)."""
        matrix, steps, *_ = self._embedding
        rows = matrix.t()[tokens] * steps[tokens, None]
        if self._positions is not None:
            rows += self._positions[position : position + tokens.shape[1]]
        return rows.flatten(0, 1).contiguous()

    def project(self, rows: Tensor, projection: _Projection) -> Tensor:
        """(rows, inputs) to (rows, outputs), through one exact product of integers."""
        matrix, output_steps, gains, shifts, bias, _ = projection
        if gains is not None and shifts is not None:
            rows = rows - mean(rows)
            rows, gains = rows / root_mean_square(rows, self.shape.epsilon) * gains + shifts, None
        whole, steps = limbs(rows if gains is None else rows * gains)
        if gains is not None:
            steps.div_(root_mean_square(rows, self.shape.epsilon))
        high, low = self.product(whole, matrix).float().chunk(2)
        result = high.add_(low, alpha=1 / LIMB).mul_(steps).mul_(output_steps)
        return result if bias is None else result.add_(bias)

    def activate(self, rows: Tensor) -> Tensor:
        if self.shape.gelu:
            exponents = (rows * rows).mul_(scalar(GELU_CUBIC)).add_(scalar(GELU_LINEAR)).mul_(rows)
            return rows / exp2_(exponents).add_(scalar(1.0))
        gates, signals = rows.chunk(2, 1)
        return (gates / exp2_(gates * scalar(-LOG2_E)).add_(scalar(1.0))).mul_(signals)

    def norm_heads(self, heads: Tensor, gains: Tensor | None) -> Tensor:
        """(streams, query and key heads, n, size), normalised if the model does that."""
        if gains is None:
            return heads
        shape, (of_queries, of_keys) = self.shape, gains.view(2, 1, 1, -1)
        each = torch.cat([of_queries] * shape.heads + [of_keys] * shape.key_heads)
        return heads / root_mean_square(heads, shape.epsilon) * each


class TorchStreams:
    """`Streams` of at most `length` tokens each."""

    def __init__(self, model: TorchTransformer, pattern: Pattern, count: int, length: int) -> None:
        self._model, self._pattern, self._count, self._length = model, pattern, count, length
        self.position = 0
        with exact_floats(model.device):
            scratch = scratch_for(model.shape, pattern, count, model.device)
            self._attention = [
                Attention(model.shape, pattern, layer, count, length, scratch)
                for layer in range(model.shape.layers)
            ]
            places = torch.arange(pattern.block, device=model.device)
            self._unseen = places[:, None] < places

    def advance(self, tokens: NDArray[np.integer[Any]]) -> Floats:
        if len(tokens) > self._count or self.position + tokens.shape[1] > self._length:
            raise ValueError(f"there are {self._count} streams of at most {self._length} tokens")
        block, device, states = self._pattern.block, self._model.device, []
        with exact_floats(device):
            every = np.pad(tokens, [(0, self._count - len(tokens)), (0, 0)])
            left = torch.from_numpy(every).to(device, torch.int64)
            while left.shape[1]:
                count = block - self.position % block
                states.append(self._run_layers(left[:, :count]))
                left = left[:, count:]
            return torch.cat(states, 1)[: len(tokens)].cpu().numpy()

    def logits(self, states: Floats) -> Floats:
        model = self._model
        with exact_floats(model.device):
            rows = torch.from_numpy(states).to(model.device)
            return model.project(rows, model.output).cpu().numpy()

    def _open_block(self, index: int) -> None:
        model, moved = self._model, self._pattern.shift(index) * self._pattern.block
        shift = Rotation(model.angles, moved, 1, model.device) if moved else None
        for attention in self._attention:
            attention.open_block(index, shift)

    def _run_layers(self, tokens: Tensor) -> Tensor:
        """The forward pass, for tokens that lie within one block."""
        model, shape = self._model, self._model.shape
        streams, count = tokens.shape
        index, offset = divmod(self.position, self._pattern.block)
        if offset == 0:
            self._open_block(index)
        rotate = Rotation(model.angles, self.position, count, model.device)
        unseen, turned = self._unseen[offset : offset + count], shape.heads + shape.key_heads

        state = model.embed(tokens, self.position)
        for layer, attend in zip(model.layers, self._attention, strict=True):
            heads = model.project(state, layer.heads).view(streams, count, -1, shape.head_size)
            heads, values = heads.transpose(1, 2).split_with_sizes([turned, shape.key_heads], 1)
            heads = rotate(model.norm_heads(heads, layer.heads.head_gains))
            queries, keys = heads.split_with_sizes([shape.heads, shape.key_heads], 1)
            mixed = attend(queries, keys, values, offset, unseen)  # (streams, heads, count, size)
            state += model.project(mixed.transpose(1, 2).reshape(len(state), -1), layer.merge)
            state += model.project(model.activate(model.project(state, layer.up)), layer.down)
        self.position += count
        return state.view(streams, count, -1)
