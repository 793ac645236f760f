"""From a Llama-family checkpoint's configuration and tensors to quantised weights.

The result enters the model's hash. For a checkpoint that was once accepted, it never changes.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from kraft.errors import ModelError
from kraft.models.transformer.rope import turn_rates
from kraft.models.transformer.shape import BYTE_LEVELS, MAX_WEIGHT, Shape
from kraft.models.transformer.torch_backend.arithmetic import as_angles, rounded_rows
from kraft.models.transformer.torch_backend.forward import Weights

_SLICE_ROWS = 4096

FAMILY = ("llama", "mistral", "qwen2")
Config = dict[str, Any]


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


def _quantise(shape: Shape, read: Callable[[str], Tensor], angles: Tensor) -> Weights:
    """Quantise the float tensors that `read` gives for their names in a Llama checkpoint.

    `angles` comes from `as_angles`.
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


def _unsupported(what: str) -> ModelError:
    return ModelError(
        f"{what}, and kraft runs only plain {', '.join(FAMILY)} models, "
        "such as HuggingFaceTB/SmolLM2-135M"
    )


def _rope(config: Config) -> tuple[str, Config]:
    """The kind of rotary scaling and its numbers, from their old place or their new one."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if not isinstance(rope, dict):
        raise ModelError(f"its config.json gives {rope!r} in place of the rotary parameters")
    kind = rope.get("rope_type", rope.get("type", "default"))
    return str(kind), {"rope_theta": config.get("rope_theta", 10000.0), **rope}


def check_family(config: Config) -> None:
    """Refuse whatever the engine would not compute as the model's authors do."""
    if config.get("model_type") not in FAMILY:
        raise _unsupported(f"its architecture is {config.get('model_type')!r}")
    if config.get("hidden_act", "silu") != "silu":
        raise _unsupported(f"its activation is {config['hidden_act']!r}")
    for option in "attention_bias", "mlp_bias", "quantization_config", "rope_interleaved":
        if config.get(option):
            raise _unsupported(f"it sets {option}")
    kind, rope = _rope(config)
    if kind not in ("default", "linear", "llama3") or rope.get("partial_rotary_factor", 1) != 1:
        raise _unsupported(f"its rotary positions are partial or of the kind {kind!r}")


def _shape(config: Config) -> Shape:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    length = config["max_position_embeddings"]
    if config.get("use_sliding_window", config["model_type"] == "mistral"):
        length = min(length, config.get("sliding_window") or length)
    return Shape(
        vocabulary=config["vocab_size"],
        width=width,
        hidden=config["intermediate_size"],
        layers=config["num_hidden_layers"],
        heads=heads,
        key_heads=config.get("num_key_value_heads") or heads,
        head_size=config.get("head_dim") or width // heads,
        trained_length=length,
        epsilon=float(config.get("rms_norm_eps", 1e-6)),
        biased=config["model_type"] == "qwen2",
        tied=bool(config.get("tie_word_embeddings")),
    )


def _scaled(rate: Fraction, kind: str, rope: Config) -> Fraction:
    """Llama 3 slows the channels that turn seldom in its first training, and blends the middle."""
    if kind == "default":
        return rate
    kept = Fraction(0)
    if kind == "llama3":
        low, high = Fraction(rope["low_freq_factor"]), Fraction(rope["high_freq_factor"])
        turns = rate * Fraction(rope["original_max_position_embeddings"])
        kept = min(max((turns - low) / (high - low), Fraction(0)), Fraction(1))
    return rate * (kept + (1 - kept) / Fraction(rope["factor"]))


def quantise_checkpoint(config: Config, read: Callable[[str], Tensor]) -> Weights:
    """The exact form of a checkpoint, given its config.json and its tensors by name."""
    check_family(config)
    try:
        shape, (kind, rope) = _shape(config), _rope(config)
        rates = turn_rates(rope["rope_theta"], shape.head_size)
        angles = as_angles([_scaled(rate, kind, rope) for rate in rates])
    except (KeyError, TypeError, ValueError, ArithmeticError) as error:
        raise ModelError(f"its config.json lacks a number or has a wrong one: {error}") from None
    return _quantise(shape, read, angles)
