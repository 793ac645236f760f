"""Exact products of int8 matrices. The format is the product itself, so any way to it will do."""

import contextlib
import threading
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

Product = Callable[[Tensor, Tensor], Tensor]
"""From int8 matrices of (rows, terms) and (terms, columns) to their product in int32."""

_FLOAT_TERMS = 1024
"""So many products of two bytes add up to less than 2**24, which float32 holds exactly."""
_PANEL = 1 << 21
_CUDA_ROWS, _CUDA_MULTIPLE = 32, 8
_settings = threading.RLock()


def in_floats(left: Tensor, right: Tensor) -> Tensor:
    """The product on any device. Weights become floats a panel at a time, to stay in the cache."""
    total = left.new_zeros((len(left), right.shape[1]), dtype=torch.int32)
    columns = _PANEL // min(len(right), _FLOAT_TERMS)
    parts = left.float().split(_FLOAT_TERMS, 1), right.split(_FLOAT_TERMS)
    for rows, weights in zip(*parts, strict=True):
        for out, panel in zip(total.split(columns, 1), weights.split(columns, 1), strict=True):
            out += (rows @ panel.float()).int()
    return total


def _on_tensor_cores(left: Tensor, right: Tensor) -> Tensor:
    if any(size % _CUDA_MULTIPLE for size in right.shape):
        return in_floats(left, right)
    rows = len(left)
    if missing := -rows % _CUDA_ROWS:
        left = torch.nn.functional.pad(left, (0, 0, 0, missing))
    return torch._int_mm(left, right)[:rows]


def laid_out(weights: Tensor, device: torch.device) -> Tensor:
    """A (terms, columns) matrix on `device`, in the order that its integer product likes."""
    weights = weights.to(device)
    return weights.t().contiguous().t() if device.type == "cuda" else weights


def _is_exact(product: Product, device: torch.device) -> bool:
    """Whether `product` is right at the extremes, where 16-bit partial sums would saturate."""
    ramp = torch.arange(256 * 64, device="cpu").view(256, 64)
    right = torch.where(ramp % 64 < 32, 127 - ramp % 2 * 254, ramp * 37 % 255 - 127)
    for left in right.t()[:2], right.t():
        operands = left.contiguous().char().to(device), laid_out(right.char(), device)
        try:
            if not torch.equal(product(*operands).cpu().long(), left @ right):
                return False
        except RuntimeError:  # The device has no integer product.
            return False
    return True


def fastest_product(device: torch.device) -> Product:
    """PyTorch's integer product where it is both quick and right, and otherwise `in_floats`."""
    quick = device.type == "cuda" and _is_exact(_on_tensor_cores, device)
    return _on_tensor_cores if quick else in_floats


@contextlib.contextmanager
def exact_floats(device: torch.device) -> Iterator[None]:
    """Undo any setting of the caller's that trades the precision of float32 for speed.

    The precision is global, so only one thread is in here at a time.
    """
    backend = torch.backends.cuda.matmul if device.type == "cuda" else torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    with _settings, torch.inference_mode(), torch.autocast(device.type, enabled=False):
        before, backend.fp32_precision = backend.fp32_precision, "ieee"
        try:
            yield
        finally:
            backend.fp32_precision = before
