"""What the configuration of a Llama-family checkpoint says about its transformer.

The result enters the model's hash. For a checkpoint that was once accepted, it never changes.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from torch import Tensor

from kraft.errors import ModelError
from kraft.models.llm.angles import turn_rates
from kraft.models.llm.rotary import as_angles
from kraft.models.llm.shape import Shape
from kraft.models.llm.weights import Weights, quantise

FAMILY = ("llama", "mistral", "qwen2")
Config = dict[str, Any]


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
    return quantise(shape, read, angles)
