"""Muon for the layers' matrices, and Adam for the embedding and the output.

Muon (Jordan et al., 2024) moves a matrix equally far in all directions of its momentum. PyTorch's
own works in bfloat16, which most processors multiply many times slower than float32.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from kraft.training.neural.parameters import LAYER_PARTS, Parameters

_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99
_QUINTIC = 3.4445, -4.7750, 2.0315
"""Repeated, this odd polynomial takes any singular value from about 0.003 to 1 close to 1."""
_ROUNDS = 5
_TINY = 1e-10

_REACH = 4.0
"""Each rate is sought within this factor of its default."""
_RANDOM_TRIALS = 3


class Rates(NamedTuple):
    layers: float = 0.03
    embedding: float = 0.02
    output: float = 0.015
    decay: float = 0.02


def _orthogonal(matrices: Tensor) -> Tensor:
    """Nearly the closest matrices with orthonormal rows or columns, by Newton and Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    first, third, fifth = _QUINTIC
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + _TINY)
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        factor = torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=first)
    return matrices


def new_moments(parameters: Parameters) -> Parameters:
    """For each parameter, the running means of its gradient and of the square of that."""
    return {name: each.new_zeros(2, *each.shape) for name, each in parameters.items()}


@torch.no_grad()
def descend(
    parameters: Parameters,
    gradients: Parameters,
    moments: Parameters,
    rates: Rates,
    pace: float,
    step: int,
) -> None:
    """Take step number `step`, from 1, at `pace` times the rates."""
    for name, gradient in gradients.items():
        parameter, (mean, square) = parameters[name], moments[name]
        mean.lerp_(gradient, 1 - _MOMENTUM)
        if name in LAYER_PARTS:
            rate, (_, inputs, outputs) = rates.layers * pace, parameter.shape
            direction = _orthogonal(gradient.lerp(mean, _MOMENTUM))
            parameter.mul_(1 - rate * rates.decay)
            parameter.sub_(direction, alpha=rate * math.sqrt(max(outputs / inputs, 1)))
        else:
            square.lerp_(gradient.square(), 1 - _SQUARE_MOMENTUM)
            unbiased = math.sqrt(1 - _SQUARE_MOMENTUM**step) / (1 - _MOMENTUM**step)
            rate = getattr(rates, name) * pace * unbiased
            parameter.addcdiv_(mean, square.sqrt().add_(_TINY), value=-rate)


def propose(tried: Sequence[tuple[Rates, float]], seed: int) -> Rates:
    """The rates to try after these, which gave those bits per byte. The defaults come first.

    The study is built anew each time, so a checkpoint needs only the results.
    """
    if not tried:
        return Rates()
    import optuna

    space: dict[str, optuna.distributions.BaseDistribution] = {
        name: optuna.distributions.FloatDistribution(usual / _REACH, usual * _REACH, log=True)
        for name, usual in Rates()._asdict().items()
    }
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    study.add_trials(
        optuna.trial.create_trial(params=rates._asdict(), distributions=space, value=bits)
        for rates, bits in tried
    )
    return Rates(**study.ask(space).params)
