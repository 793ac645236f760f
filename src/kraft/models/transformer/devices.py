"""Choose the back end: Numba on the CPU, and PyTorch on CUDA. The predictions are the same."""

import importlib.util
import os
import re
import sys
import warnings
from pathlib import Path

import numpy as np

from kraft.errors import ModelError
from kraft.models.transformer.numba_backend.streams import NumbaTransformer
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.weights import Transformer, Weights

_GPU_DRIVERS = "/dev/nvidiactl", "/dev/nvmap", "/dev/dxg", "/dev/kfd"
"""NVIDIA's, Jetson's, WSL's and AMD's. Without one, PyTorch is not worth its seconds of import."""
_TRIAL_PATTERN = Pattern(block=4, window=2, globals=1, randoms=1, horizon=5)


def _cuda_devices() -> int:
    if not importlib.util.find_spec("torch"):
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def chosen_device(device: str | None) -> str:
    wanted = device or os.environ.get("KRAFT_DEVICE")
    if not wanted:
        likely = sys.platform == "win32" or any(Path(each).exists() for each in _GPU_DRIVERS)
        return "cuda" if likely and _cuda_devices() else "cpu"
    cuda = re.fullmatch(r"cuda(?::(\d+))?", wanted)
    if wanted != "cpu" and not (cuda and int(cuda[1] or 0) < _cuda_devices()):
        raise ModelError(
            f"PyTorch finds no device {wanted!r}; choose 'cpu', "
            "or a CUDA device with kraft's neural extra installed"
        )
    return wanted


def _trial_logits(model: Transformer) -> bytes:
    """Logits from a run that takes every path: whole blocks, a single step and moved keys."""
    shape = model.shape
    tokens = (np.arange(50).reshape(2, 25) * 7919 % shape.vocabulary)[:, : shape.trained_length]
    streams = model.streams(_TRIAL_PATTERN.within(shape.trained_length), *tokens.shape)
    states = [streams.advance(each) for each in np.split(tokens, [-1], 1) if each.size]
    return streams.logits(np.hstack(states).reshape(-1, shape.width)).tobytes()


def checked_transformer(weights: Weights, device: str) -> Transformer:
    """A transformer on `device` if that repeats the CPU's logits in a trial, else on the CPU.

    A device that rounded otherwise would write archives that no other machine can decode.
    """
    on_cpu = NumbaTransformer(weights)
    if device == "cpu":
        return on_cpu
    from kraft.models.transformer.torch_backend.forward import TorchTransformer

    try:
        model = TorchTransformer(weights, device)
        if _trial_logits(model) == _trial_logits(on_cpu):
            return model
        cause = "its arithmetic is not exact"
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
    warnings.warn(f"kraft uses the CPU in place of {device}: {cause}", RuntimeWarning, 2)
    return on_cpu
