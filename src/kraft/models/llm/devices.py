"""Where PyTorch runs."""

import os
import re

import torch

from kraft.errors import ModelError

_LARGEST_KEPT_BYTES = 31 << 20


def chosen_device(device: str | None) -> str:
    wanted = device or os.environ.get("KRAFT_DEVICE")
    if not wanted:
        return "cuda" if torch.cuda.is_available() else "cpu"
    cuda = re.fullmatch(r"cuda(?::(\d+))?", wanted)
    if wanted != "cpu" and not (cuda and int(cuda[1] or 0) < torch.cuda.device_count()):
        raise ModelError(f"PyTorch finds no device {wanted!r}; choose 'cpu' or a CUDA device")
    return wanted


def reuse_freed_memory() -> None:
    """Once glibc has seen a block this large freed, it keeps smaller ones for reuse.

    Otherwise each temporary tensor is mapped afresh, which can halve the speed.
    """
    torch.empty(_LARGEST_KEPT_BYTES, dtype=torch.uint8, device="cpu")
