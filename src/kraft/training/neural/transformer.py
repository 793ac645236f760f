"""The byte transformer's forward pass in floats, for gradients.

It reads the same `Architecture` and the same names of matrices as the exact engine. A block gathers
only the blocks that it sees, so time and memory grow linearly with the length of a sequence.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from kraft.models.byte_transformer.network import Architecture
from kraft.models.transformer.rope import rotation_table, turn_rates, whole_angles
from kraft.training.neural.corpus import PADDING, Batch

Matrices = dict[str, Tensor]
"""Inputs by outputs, as `Architecture.matrices` lists them. Every gain is 1."""

_ROTARY_BASE = 1000.0


@dataclass(frozen=True)
class Noise:
    """What a network suffers while it learns. Each number is a probability."""

    generator: torch.Generator
    dropout: float
    skipping: float = 0
    """Stochastic depth: that a block skips a layer's attention, or its feed-forward part."""
    swapping: float = 0
    """Augmentation: that a tap reads the row of another position."""

    def _draw(self, *size: int) -> Tensor:
        return torch.rand(size, generator=self.generator, device=self.generator.device)

    def on_rows(self, rows: Tensor) -> Tensor:
        if not self.swapping:
            return rows
        return torch.where(self._draw(*rows.shape) < self.swapping, rows.flip(0), rows)

    def on_branch(self, branch: Tensor) -> Tensor:
        for probability, size in (self.dropout, branch.shape), (self.skipping, (len(branch), 1, 1)):
            if probability:
                branch = branch * self._draw(*size).ge_(probability).div_(1 - probability)
        return branch


def angles(head_size: int) -> NDArray[np.int64]:
    return whole_angles(turn_rates(_ROTARY_BASE, head_size))


@functools.lru_cache(maxsize=8)
def _rotations(architecture: Architecture, device: torch.device) -> Tensor:
    """(2, horizon, block, 1, head size)"""
    size, pattern = architecture.shape.head_size, architecture.pattern
    table = rotation_table(angles(size), np.arange(pattern.horizon * pattern.block))
    return torch.from_numpy(table).view(2, pattern.horizon, pattern.block, 1, size).to(device)


@functools.lru_cache(maxsize=8)
def _distances(architecture: Architecture, device: torch.device) -> Tensor:
    """(layers, horizon, slots): how far back each visible block is, its own last. -1 is none."""
    layers, pattern = architecture.shape.layers, architecture.pattern
    table = np.full((layers, pattern.horizon, pattern.slots), -1)
    for layer, place in np.ndindex(layers, pattern.horizon):
        seen = pattern.visible(place, layer)
        table[layer, place, -len(seen) :] = [place - each for each in seen]
    return torch.from_numpy(table).to(device)


def _mask(distances: Tensor, block: int) -> Tensor:
    """(blocks, 1, block, visible positions): what to add to the scores, in every layer."""
    spare = (distances[0] < 0).repeat_interleave(block, 1)
    keys = torch.arange(spare.shape[1], device=spare.device)
    return torch.where(spare[:, None, None] | (keys > keys[-block:, None]), -math.inf, 0.0)


def _attend(queries: Tensor, pairs: Tensor, visible: Tensor, mask: Tensor) -> Tensor:
    """`pairs` holds the key heads, then the value heads. All are (blocks, block, heads, size)."""
    seen = pairs.index_select(0, visible.flatten())
    keys, values = seen.view(len(pairs), -1, *pairs.shape[2:]).transpose(1, 2).chunk(2, 1)
    mixed = functional.scaled_dot_product_attention(
        queries.transpose(1, 2), keys, values, mask, enable_gqa=True
    )
    return mixed.transpose(1, 2).flatten(2)


def logits(
    architecture: Architecture, matrices: Matrices, batch: Batch, noise: Noise | None = None
) -> Tensor:
    """(positions, 256)"""
    shape, block, device = architecture.shape, architecture.pattern.block, batch.rows.device
    cos, sin = _rotations(architecture, device)[:, batch.places]
    distances = _distances(architecture, device)[:, batch.places]
    blocks = torch.arange(len(batch.places), device=device)[:, None] - distances.clamp(min=0)
    mask, turned = _mask(distances, block), shape.heads + shape.key_heads

    def normal(state: Tensor) -> Tensor:
        return functional.rms_norm(state, (shape.width,), eps=shape.epsilon)

    def noisy(branch: Tensor) -> Tensor:
        return noise.on_branch(branch) if noise else branch

    rows = noise.on_rows(batch.rows) if noise else batch.rows
    state = functional.embedding_bag(rows, matrices["embedding"].t().contiguous(), mode="sum")
    state = state.view(-1, block, shape.width)
    with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
        for layer, visible in enumerate(blocks):
            heads = (normal(state) @ matrices[f"{layer}.heads"]).unflatten(2, (-1, shape.head_size))
            heads, values = heads.split([turned, shape.key_heads], 2)
            heads = torch.addcmul(heads * cos, heads.roll(shape.head_size // 2, 3), sin)
            queries, keys = heads.split([shape.heads, shape.key_heads], 2)
            mixed = _attend(queries, torch.cat([keys, values], 2), visible, mask)
            state = state + noisy(mixed @ matrices[f"{layer}.merge"])

            inputs = normal(state)
            gates, signals = (inputs @ half for half in matrices[f"{layer}.up"].chunk(2, 1))
            state = state + noisy((functional.silu(gates) * signals) @ matrices[f"{layer}.down"])
    return normal(state).flatten(0, 1) @ matrices["output"]


def nats(predicted: Tensor, batch: Batch, soft_labels: Tensor | None = None) -> Tensor:
    """The length of the code for the batch's bytes, or for bytes drawn from `soft_labels`."""
    if soft_labels is None:
        return functional.cross_entropy(
            predicted, batch.targets, ignore_index=PADDING, reduction="sum"
        )
    real = (batch.targets != PADDING)[:, None]
    return functional.cross_entropy(predicted, soft_labels * real, reduction="sum")


@torch.no_grad()
def bits_per_byte(architecture: Architecture, matrices: Matrices, batches: list[Batch]) -> float:
    total = sum(nats(logits(architecture, matrices, each), each).item() for each in batches)
    return total / math.log(2) / sum(each.size for each in batches)
