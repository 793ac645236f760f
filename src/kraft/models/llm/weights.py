"""A transformer's weights, quantised in the same way on every machine."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from kraft.errors import ModelError
from kraft.models.llm.arithmetic import rounded_rows
from kraft.models.llm.constants import BYTE_LEVELS
from kraft.models.llm.shape import MAX_WEIGHT, Shape

_SLICE_ROWS = 4096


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


class _Quantiser:
    def __init__(self, read: Callable[[str], Tensor]) -> None:
        self._read = read
        self.tensors: dict[str, Tensor] = {}

    def _source(self, name: str, *size: int) -> Tensor:
        tensor = self._read(name).detach().cpu()
        if not tensor.is_floating_point() or tensor.element_size() < 2:
            raise ModelError(f"{name} is already quantised; use the model's original weights")
        if tensor.shape != size:
            raise ModelError(f"{name} has the shape {tuple(tensor.shape)} in place of {size}")
        if not all(abs(extreme) <= MAX_WEIGHT for extreme in tensor.aminmax()):
            raise ModelError(f"{name} holds NaN or a number beyond {MAX_WEIGHT:.0f}")
        return tensor

    def vector(self, name: str, sources: dict[str, int]) -> None:
        joined = torch.cat([self._source(source, size).float() for source, size in sources.items()])
        # A processor that flushes subnormals must arrive at the same hash.
        self.tensors[name] = torch.where(joined.abs() < 2.0**-40, 0.0, joined)

    def matrix(self, name: str, inputs: int, sources: dict[str, int]) -> None:
        """Join the sources, each of so many outputs by `inputs`, into one matrix."""
        columns, steps = [], []
        for source, outputs in sources.items():
            for rows in self._source(f"{source}.weight", outputs, inputs).split(_SLICE_ROWS):
                whole, step = rounded_rows(rows.float(), BYTE_LEVELS)
                columns.append(whole.to(torch.int8).t())
                steps.append(step.flatten())
        self.tensors[name] = torch.cat(columns, 1).contiguous()
        self.tensors[f"{name}.steps"] = torch.cat(steps)


def quantise(shape: Shape, read: Callable[[str], Tensor], angles: Tensor) -> Weights:
    """Quantise the float tensors that `read` gives for their names in a Llama checkpoint.

    `angles` comes from `rotary.as_angles`.
    """
    out, width = _Quantiser(read), shape.width
    queries, keys = shape.heads * shape.head_size, shape.key_heads * shape.head_size
    out.matrix("embedding", width, {"model.embed_tokens": shape.vocabulary})
    for layer in range(shape.layers):
        source = f"model.layers.{layer}"
        attention, mlp = f"{source}.self_attn", f"{source}.mlp"
        heads = {f"{attention}.{x}_proj": queries if x == "q" else keys for x in "qkv"}
        out.vector(f"{layer}.heads.gains", {f"{source}.input_layernorm.weight": width})
        out.matrix(f"{layer}.heads", width, heads)
        if shape.biased:
            out.vector(f"{layer}.heads.bias", {f"{x}.bias": size for x, size in heads.items()})
        out.matrix(f"{layer}.merge", queries, {f"{attention}.o_proj": width})
        out.vector(f"{layer}.up.gains", {f"{source}.post_attention_layernorm.weight": width})
        out.matrix(f"{layer}.up", width, {f"{mlp}.{x}_proj": shape.hidden for x in ("gate", "up")})
        out.matrix(f"{layer}.down", shape.hidden, {f"{mlp}.down_proj": width})
    out.vector("output.gains", {"model.norm.weight": width})
    if not shape.tied:
        out.matrix("output", width, {"lm_head": shape.vocabulary})
    return Weights(shape, {**out.tensors, "angles": angles})
