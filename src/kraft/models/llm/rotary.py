"""Rotary positions for tensors."""

from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from kraft.models.llm.angles import rotation_table, whole_angles


def as_angles(turns: list[Fraction]) -> Tensor:
    return torch.from_numpy(whole_angles(turns))


class Rotation:
    """Turns channel i with channel i + size / 2, for `count` tokens from position `first` on."""

    def __init__(self, angles: Tensor, first: int, count: int, device: torch.device) -> None:
        table = rotation_table(angles.numpy(), np.arange(first, first + count))
        self._cos, self._sin = torch.from_numpy(table).to(device)

    def __call__(self, heads: Tensor) -> Tensor:
        """Rotate (..., count, size)."""
        partners = heads.roll(heads.shape[-1] // 2, -1)
        return partners.mul_(self._sin).add_(heads * self._cos)
