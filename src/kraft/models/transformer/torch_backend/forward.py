"""The transformer: one forward pass for whole texts and single tokens, on the CPU and on CUDA."""

import hashlib
import json
import warnings
from dataclasses import asdict, dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.shape import LIMB, LOG2_E, Shape
from kraft.models.transformer.torch_backend.arithmetic import (
    Rotation,
    exp2_,
    limbs,
    root_mean_square,
    scalar,
)
from kraft.models.transformer.torch_backend.attention import Attention, scratch_for
from kraft.models.transformer.torch_backend.devices import reuse_freed_memory
from kraft.models.transformer.torch_backend.products import exact_floats, fastest_product, laid_out

_TRIAL_PATTERN = Pattern(block=4, window=2, globals=1, randoms=1, horizon=5)
_PASS_ROWS = {"cpu": 256, "cuda": 8192}
"""About so many tokens go through the layers together."""


@dataclass(frozen=True)
class Weights:
    """Quantised weights by name. A matrix is int8, inputs by outputs, with a step per output."""

    shape: Shape
    tensors: dict[str, Tensor]

    def digest(self) -> bytes:
        """The SHA-256 of all that decides the predictions."""
        digest = hashlib.sha256(json.dumps(asdict(self.shape), sort_keys=True).encode())
        for name, tensor in sorted(self.tensors.items()):
            digest.update(name.encode())
            digest.update(tensor.numpy().data)
        return digest.digest()


class _Projection(NamedTuple):
    """A matrix, after RMS normalisation if there are gains."""

    matrix: Tensor
    steps: Tensor
    gains: Tensor | None
    bias: Tensor | None


class _Layer(NamedTuple):
    heads: _Projection
    merge: _Projection
    up: _Projection
    down: _Projection


class Transformer:
    """Weights on a device, "cpu" or "cuda". It keeps no state: `Streams` does."""

    def __init__(self, weights: Weights, device: str | torch.device = "cpu") -> None:
        self.shape, self.device = weights.shape, torch.device(device)
        self.angles = weights.tensors["angles"]
        tensors = {
            name: laid_out(each, self.device) if each.ndim == 2 else each.to(self.device)
            for name, each in weights.tensors.items()
        }
        output = "embedding" if self.shape.tied else "output"
        tensors["output"], tensors["output.steps"] = tensors[output], tensors[f"{output}.steps"]

        def projection(name: str) -> _Projection:
            optional = tensors.get(f"{name}.gains"), tensors.get(f"{name}.bias")
            return _Projection(tensors[name], tensors[f"{name}.steps"], *optional)

        self._embedding, self._output = projection("embedding"), projection("output")
        self.layers = [
            _Layer(*(projection(f"{layer}.{part}") for part in _Layer._fields))
            for layer in range(self.shape.layers)
        ]
        with exact_floats(self.device):
            self.product = fastest_product(self.device)

    def positions_per_pass(self, streams: int) -> int:
        """How many positions of so many streams are best run together. It is a power of two."""
        return 1 << max(_PASS_ROWS[self.device.type] // streams, 1).bit_length() - 1

    def embed(self, tokens: Tensor) -> Tensor:
        matrix, steps, *_ = self._embedding
        return (matrix.t()[tokens] * steps[tokens, None]).contiguous()

    def project(self, rows: Tensor, projection: _Projection) -> Tensor:
        """(rows, inputs) to (rows, outputs), through one exact product of integers."""
        matrix, output_steps, gains, bias = projection
        whole, steps = limbs(rows if gains is None else rows * gains)
        if gains is not None:
            steps.div_(root_mean_square(rows, self.shape.epsilon))
        high, low = self.product(whole, matrix).float().chunk(2)
        result = high.add_(low, alpha=1 / LIMB).mul_(steps).mul_(output_steps)
        return result if bias is None else result.add_(bias)

    def logits(self, states: Tensor) -> Tensor:
        """The natural logits of the next token, from (..., width) of `Streams.advance`."""
        with exact_floats(self.device):
            logits = self.project(states.reshape(-1, self.shape.width), self._output)
            return logits.view(*states.shape[:-1], -1)


class Streams:
    """`count` independent streams of at most `length` tokens each, which advance together."""

    def __init__(self, model: Transformer, pattern: Pattern, count: int, length: int) -> None:
        if pattern.horizon * pattern.block > model.shape.trained_length:
            raise ValueError("the pattern's horizon is longer than the model was trained for")
        self._model, self._pattern, self._count, self._length = model, pattern, count, length
        self.position = 0
        with exact_floats(model.device):
            reuse_freed_memory()
            scratch = scratch_for(model.shape, pattern, count, model.device)
            self._attention = [
                Attention(model.shape, pattern, layer, count, length, scratch)
                for layer in range(model.shape.layers)
            ]
            places = torch.arange(pattern.block, device=model.device)
            self._unseen = places[:, None] < places

    def advance(self, tokens: Tensor) -> Tensor:
        """Read (streams, n) more tokens, and return the state after each: (streams, n, width).

        The states do not depend on how the tokens are shared out among calls.
        """
        if len(tokens) != self._count or self.position + tokens.shape[1] > self._length:
            raise ValueError(f"there are {self._count} streams of at most {self._length} tokens")
        block, device = self._pattern.block, self._model.device
        longest = self._model.positions_per_pass(self._count)
        with exact_floats(device):
            tokens, states = tokens.to(device, torch.int64), []
            while tokens.shape[1]:
                count = min(block - self.position % block, longest)
                states.append(self._run_layers(tokens[:, :count]))
                tokens = tokens[:, count:]
            return torch.cat(states, 1)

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

        state = model.embed(tokens.flatten())  # (streams * count, width)
        for layer, attend in zip(model.layers, self._attention, strict=True):
            heads = model.project(state, layer.heads).view(streams, count, -1, shape.head_size)
            heads, values = heads.transpose(1, 2).split_with_sizes([turned, shape.key_heads], 1)
            queries, keys = rotate(heads).split_with_sizes([shape.heads, shape.key_heads], 1)
            mixed = attend(queries, keys, values, offset, unseen)  # (streams, heads, count, size)
            state += model.project(mixed.transpose(1, 2).reshape(len(state), -1), layer.merge)

            gates, signals = model.project(state, layer.up).chunk(2, 1)
            opening = gates / exp2_(gates * scalar(-LOG2_E)).add_(scalar(1.0))
            state += model.project(opening.mul_(signals), layer.down)
        self.position += count
        return state.view(streams, count, -1)


def _trial_logits(model: Transformer) -> Tensor:
    """Logits from a run that takes every path: whole blocks, a single step and moved keys."""
    pattern = _TRIAL_PATTERN.within(model.shape.trained_length)
    tokens = torch.arange(50, device="cpu").view(2, 25) * 7919 % model.shape.vocabulary
    streams = Streams(model, pattern, *tokens.shape)
    states = [streams.advance(each) for each in tokens.split(24, 1)]
    return model.logits(torch.cat(states, 1)).cpu()


def checked_transformer(weights: Weights, device: str) -> Transformer:
    """A transformer on `device` if that repeats the CPU's logits in a trial, else on the CPU.

    A device that rounded otherwise would write archives that no other machine can decode.
    """
    on_cpu = Transformer(weights)
    if device == "cpu":
        return on_cpu
    try:
        model = Transformer(weights, device)
        if torch.equal(_trial_logits(model), _trial_logits(on_cpu)):
            return model
        cause = "its arithmetic is not exact"
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
    warnings.warn(f"kraft uses the CPU in place of {device}: {cause}", RuntimeWarning, 2)
    return on_cpu
