"""Make a network's file small: prune it as it learns, then round it as coarsely as it bears."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kraft.models.byte_transformer.network import Architecture, Network
from kraft.models.transformer.shape import BYTE_LEVELS, MAX_WEIGHT, SMALLEST_PEAK
from kraft.training.neural.corpus import Batch
from kraft.training.neural.parameters import LAYER_PARTS, Parameters
from kraft.training.neural.transformer import Matrices, angles, bits_per_byte, logits, nats

_PRUNING_STARTS, _PRUNING_ENDS = 0.2, 0.7
_SAMPLED_EVERY = 11
_TOLERANCE = 0.005
"""Rounding may lengthen the code by this share."""
_BISECTIONS, _OCTAVES = 6, 4
_LEAST_SENSITIVITY = 0.1
"""As a share of the matrix's mean: an output that these bytes did not need, others may."""


def sparsity_at(spent: float, final: float) -> float:
    """Fast at first, while the rest has time to make up for it (Zhu and Gupta, 2017)."""
    done = min(max((spent - _PRUNING_STARTS) / (_PRUNING_ENDS - _PRUNING_STARTS), 0), 1)
    return final * (1 - (1 - done) ** 3)


def pruned(parameters: Parameters, sparsity: float) -> Parameters:
    """A copy in which about that share of each layer's matrices, the smallest weights, are zero.

    Gradients are taken of the copy and applied to the original (Lin et al., 2020), so a weight that
    turns out to be needed comes back.
    """
    copy = {name: each.clone() for name, each in parameters.items()}
    for name in LAYER_PARTS if sparsity else ():
        sizes = copy[name].abs()
        sample = sizes.flatten(1)[:, ::_SAMPLED_EVERY]
        borders = sample.kthvalue(math.ceil(sparsity * sample.shape[1])).values
        copy[name] *= sizes > borders[:, None, None]
    return copy


def _sensitivities(
    architecture: Architecture, matrices: Matrices, batches: list[Batch]
) -> dict[str, Tensor]:
    """For each output, about the loss per byte from a squared error of 2 in one of its weights.

    This is the diagonal of Fisher's information, from the squares of gradients.
    """
    leaves = {name: each.detach().requires_grad_() for name, each in matrices.items()}
    totals = {name: each.new_zeros(each.shape[1]) for name, each in leaves.items()}
    for batch in batches:
        loss = nats(logits(architecture, leaves, batch), batch)
        for name, gradient in zip(
            leaves, torch.autograd.grad(loss, [*leaves.values()]), strict=True
        ):
            totals[name] += gradient.square().mean(0) / sum(each.size for each in batches)
    return {name: each + _LEAST_SENSITIVITY * each.mean() for name, each in totals.items()}


def _steps(matrix: Tensor, wanted: Tensor) -> Tensor:
    """Steps near those wanted that reach every weight. As bfloat16 they are cheap to store."""
    finest = matrix.abs().amax(0) / (BYTE_LEVELS - 1)
    coarse = torch.exp2(torch.round(2 * wanted.log2()) / 2)
    steps = torch.maximum(coarse, finest).clamp(SMALLEST_PEAK, MAX_WEIGHT / (BYTE_LEVELS + 1))
    return steps.bfloat16().float()


def _whole(matrix: Tensor, steps: Tensor) -> Tensor:
    return (matrix / steps).round().clamp(-BYTE_LEVELS, BYTE_LEVELS)


def quantise(
    architecture: Architecture, matrices: Matrices, seen: list[Batch], unseen: list[Batch]
) -> tuple[Network, float]:
    """The network, and its bits per byte on `unseen`.

    The file is smallest for a given loss when every weight's rounding adds as much to that loss.
    """
    sensitivities = _sensitivities(architecture, matrices, seen)
    exact = bits_per_byte(architecture, matrices, unseen)
    # A step s gives a mean squared error of s**2 / 12, and so a loss of sensitivity * s**2 / 24.
    likely = math.sqrt(24 * _TOLERANCE * exact * math.log(2) / architecture.parameters)

    def attempt(scale: float) -> tuple[dict[str, Tensor], float]:
        steps = {
            name: _steps(each, scale / sensitivities[name].sqrt().clamp(min=SMALLEST_PEAK))
            for name, each in matrices.items()
        }
        rounded = {name: _whole(each, steps[name]) * steps[name] for name, each in matrices.items()}
        return steps, bits_per_byte(architecture, rounded, unseen)

    best, octave = None, 0.0
    for halving in range(1, _BISECTIONS + 1):
        trial = attempt(likely * 2**octave)
        bearable = trial[1] <= exact * (1 + _TOLERANCE)
        best = trial if bearable else best
        octave += (1 if bearable else -1) * _OCTAVES / 2**halving
    steps, bits = best or attempt(0)

    tensors: dict[str, NDArray[Any]] = {"angles": angles(architecture.shape.head_size)}
    for name, matrix in matrices.items():
        tensors[name] = _whole(matrix, steps[name]).to("cpu", torch.int8).contiguous().numpy()
        tensors[f"{name}.steps"] = steps[name].cpu().numpy()
    for name, (kind, size) in architecture.layout.items():
        if name.endswith(".gains"):
            tensors[name] = np.ones(size, kind)
    return Network(architecture, tensors), bits
