"""The architectures that kraft runs, and the shape that a checkpoint's config.json describes.

An architecture is a row of `ARCHITECTURES`: the parts of its `Shape`, and what it calls things.
"""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.errors import ModelError
from kraft.models.transformer.rope import turn_rates, whole_angles
from kraft.models.transformer.shape import Shape

Config = dict[str, Any]


class Names(NamedTuple):
    """The modules of a checkpoint. Those of a layer follow `layers` and its number."""

    prefix: str
    embedding: str
    final_norm: str
    layers: str
    norms: tuple[str, str]
    heads: tuple[str, ...]
    merge: str
    up: tuple[str, ...]
    down: str
    head_norms: tuple[str, str] = "self_attn.q_norm", "self_attn.k_norm"
    positions: str = "wpe"
    transposed: bool = False
    """Whether a layer's matrices are stored as inputs by outputs."""


class Architecture(NamedTuple):
    names: Names
    parts: tuple[str, ...] = ()
    """The fields of `Shape` that are true."""
    keys: tuple[tuple[str, str], ...] = ()
    """Its own names for the keys of Llama's configuration."""
    defaults: tuple[tuple[str, Any], ...] = ()


_LLAMA = Names(
    prefix="model.",
    embedding="embed_tokens",
    final_norm="norm",
    layers="layers",
    norms=("input_layernorm", "post_attention_layernorm"),
    heads=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    merge="self_attn.o_proj",
    up=("mlp.gate_proj", "mlp.up_proj"),
    down="mlp.down_proj",
)
ARCHITECTURES = {
    "llama": Architecture(_LLAMA),
    "mistral": Architecture(_LLAMA, defaults=(("use_sliding_window", True),)),
    "qwen2": Architecture(_LLAMA, ("biased",)),
    "qwen3": Architecture(_LLAMA, ("normed_heads",), defaults=(("head_dim", 128),)),
    "gpt2": Architecture(
        Names(
            prefix="transformer.",
            embedding="wte",
            final_norm="ln_f",
            layers="h",
            norms=("ln_1", "ln_2"),
            heads=("attn.c_attn",),
            merge="attn.c_proj",
            up=("mlp.c_fc",),
            down="mlp.c_proj",
            transposed=True,
        ),
        parts=("layer_norm", "gelu", "all_biased", "learned_positions"),
        keys=(
            ("n_embd", "hidden_size"),
            ("n_inner", "intermediate_size"),
            ("n_layer", "num_hidden_layers"),
            ("n_head", "num_attention_heads"),
            ("n_positions", "max_position_embeddings"),
            ("layer_norm_epsilon", "rms_norm_eps"),
            ("activation_function", "hidden_act"),
        ),
        defaults=(("tie_word_embeddings", True), ("rms_norm_eps", 1e-5)),
    ),
}
_REFUSED = (
    "attention_bias",
    "mlp_bias",
    "quantization_config",
    "rope_interleaved",
    "scale_attn_by_inverse_layer_idx",
)


def _unsupported(what: str) -> ModelError:
    return ModelError(
        f"{what}, and kraft runs only plain {', '.join(ARCHITECTURES)} models, "
        "such as HuggingFaceTB/SmolLM2-135M"
    )


def _rope(config: Config) -> tuple[str, Config]:
    """The kind of rotary scaling and its numbers, from their old place or their new one."""
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if not isinstance(rope, dict):
        raise ModelError(f"its config.json gives {rope!r} in place of the rotary parameters")
    kind = rope.get("rope_type", rope.get("type", "default"))
    return str(kind), {"rope_theta": config.get("rope_theta", 10000.0), **rope}


def in_llamas_terms(config: Config) -> tuple[Architecture, Config]:
    """It refuses whatever the engine would not compute as the model's authors do."""
    if not (architecture := ARCHITECTURES.get(str(config.get("model_type")))):
        raise _unsupported(f"its architecture is {config.get('model_type')!r}")
    renamed = {usual: config[own] for own, usual in architecture.keys if own in config}
    config = dict(architecture.defaults) | renamed | config
    activations = ("gelu_new", "gelu_pytorch_tanh") if "gelu" in architecture.parts else ("silu",)
    if config.get("hidden_act", activations[0]) not in activations:
        raise _unsupported(f"its activation is {config['hidden_act']!r}")
    if options := [each for each in _REFUSED if config.get(each)]:
        raise _unsupported(f"it sets {options[0]}")
    if not config.get("scale_attn_weights", True):
        raise _unsupported("it does not scale its attention")
    kind, rope = _rope(config)
    if kind not in ("default", "linear", "llama3") or rope.get("partial_rotary_factor", 1) != 1:
        raise _unsupported(f"its rotary positions are partial or of the kind {kind!r}")
    return architecture, config


def _shape(parts: tuple[str, ...], config: Config) -> Shape:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    length = config["max_position_embeddings"]
    if config.get("use_sliding_window"):
        length = min(length, config.get("sliding_window") or length)
    return Shape(
        vocabulary=config["vocab_size"],
        width=width,
        hidden=config.get("intermediate_size") or 4 * width,
        layers=config["num_hidden_layers"],
        heads=heads,
        key_heads=config.get("num_key_value_heads") or heads,
        head_size=config.get("head_dim") or width // heads,
        trained_length=length,
        epsilon=float(config.get("rms_norm_eps", 1e-6)),
        tied=bool(config.get("tie_word_embeddings")),
        **dict.fromkeys(parts, True),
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


def describe(config: Config) -> tuple[Names, Shape, NDArray[np.int64]]:
    """The names in a checkpoint, its shape, and its rotary angles. Learned positions have none."""
    architecture, config = in_llamas_terms(config)
    try:
        shape, (kind, rope) = _shape(architecture.parts, config), _rope(config)
        rates = turn_rates(rope["rope_theta"], shape.head_size)
        angles = whole_angles([_scaled(rate, kind, rope) for rate in rates])
    except (KeyError, TypeError, ValueError, ArithmeticError) as error:
        raise ModelError(f"its config.json lacks a number or has a wrong one: {error}") from None
    return architecture.names, shape, angles * (not shape.learned_positions)
