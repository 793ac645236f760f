"""Checkpoints whose weights come from a counter, so every machine makes the same ones."""

import hashlib
import json
import math

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from kraft.models.llm.model import LanguageModel
from kraft.models.llm.quantising import quantise_checkpoint
from kraft.models.llm.vocabulary import Vocabulary

TINY = {
    "model_type": "llama",
    "vocab_size": 280,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000.0,
    "tie_word_embeddings": True,
    "bos_token_id": 0,
}
SMOL_SHAPED = TINY | {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "rope_theta": 100000.0,
}
QWEN3 = TINY | {"model_type": "qwen3", "head_dim": 24}
GPT2 = {
    "model_type": "gpt2",
    "vocab_size": 280,
    "n_embd": 40,
    "n_layer": 2,
    "n_head": 4,
    "n_positions": 128,
    "bos_token_id": 0,
}

PROSE = b"""The ferry left the harbour before the fog had lifted, and nobody on the
upper deck could say where the water ended and the sky began.  A woman
with a basket of eels was telling the mate that her brother had crossed
in worse, and had been none the wetter for it.  The mate, who had heard
about this brother on every crossing since the spring, went on coiling
his rope and agreed with her at the proper places.

  By noon the island stood up out of the grey like a loaf on a table,
and the children ran to the rail to count the sheep on it.  There were
forty, or perhaps forty-one; the matter was still in dispute when the
engine stopped and the whole boat fell quiet enough to hear the bell
on the pier.  Then everyone stood up at once, although the gangway was
not yet down, and waited with their parcels in their arms.
"""

_MERGES = ["Ġ t", "h e", "Ġt he", "i n", "Ġ a", "e r", "o n", "Ġ w", "e d", "n d", "Ġa nd"]
WITHOUT_TOKEN = "\x04~"


def byte_level_tokenizer():
    """Like real ones, it has a special token and lacks some bytes."""
    alphabet = sorted(set(pre_tokenizers.ByteLevel.alphabet()) - {"Ą", "~"})
    names = ["<|endoftext|>", *alphabet, *(each.replace(" ", "") for each in _MERGES)]
    merges = [tuple(each.split()) for each in _MERGES]
    tokenizer = Tokenizer(models.BPE({name: i for i, name in enumerate(names)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(names[:1])
    return tokenizer


def noise(name, *size):
    """Even noise of variance 1."""
    stream = hashlib.shake_128(name.encode()).digest(2 * math.prod(size))
    values = np.frombuffer(stream, "<i2").astype(np.float32) * np.float32(math.sqrt(3) / 32768)
    return torch.from_numpy(values).view(size)


def _gpt2_sizes(config):
    width = config["n_embd"]
    sizes = {
        "wte.weight": (config["vocab_size"], width),
        "wpe.weight": (config["n_positions"], width),
    }
    modules = {"ln_f": (width,)}
    layer = {"ln_1": (width,), "attn.c_attn": (width, 3 * width), "attn.c_proj": (width, width)}
    layer |= {"ln_2": (width,), "mlp.c_fc": (width, 4 * width), "mlp.c_proj": (4 * width, width)}
    for index in range(config["n_layer"]):
        modules |= {f"h.{index}.{name}": size for name, size in layer.items()}
    for name, size in modules.items():
        sizes |= {f"{name}.weight": size, f"{name}.bias": size[-1:]}
    return {f"transformer.{name}": size for name, size in sizes.items()}


def _llama_sizes(config):
    width, hidden, heads = (
        config[x] for x in ("hidden_size", "intermediate_size", "num_attention_heads")
    )
    size = config.get("head_dim", width // heads)
    queries, keys = heads * size, config["num_key_value_heads"] * size
    sizes = {
        "model.embed_tokens.weight": (config["vocab_size"], width),
        "model.norm.weight": (width,),
    }
    if not config["tie_word_embeddings"]:
        sizes["lm_head.weight"] = config["vocab_size"], width
    layer = {
        "input_layernorm.weight": (width,),
        "post_attention_layernorm.weight": (width,),
        "self_attn.q_proj.weight": (queries, width),
        "self_attn.k_proj.weight": (keys, width),
        "self_attn.v_proj.weight": (keys, width),
        "self_attn.o_proj.weight": (width, queries),
        "mlp.gate_proj.weight": (hidden, width),
        "mlp.up_proj.weight": (hidden, width),
        "mlp.down_proj.weight": (width, hidden),
    }
    if config["model_type"] == "qwen2":
        layer |= {f"self_attn.{x}_proj.bias": (queries if x == "q" else keys,) for x in "qkv"}
    if config["model_type"] == "qwen3":
        layer |= {f"self_attn.{x}_norm.weight": (size,) for x in "qk"}
    for index in range(config["num_hidden_layers"]):
        sizes |= {f"model.layers.{index}.{name}": size for name, size in layer.items()}
    return sizes


def float_tensors(config):
    sizes = (_gpt2_sizes if config["model_type"] == "gpt2" else _llama_sizes)(config)
    return {
        name: noise(name, *size) * 0.25 + 1
        if len(size) == 1 and name.endswith("weight")
        else noise(name, *size) * (1.25 / math.sqrt(size[-1]))
        for name, size in sizes.items()
    }


def seeded_weights(config=TINY):
    return quantise_checkpoint(config, float_tensors(config).__getitem__)


def seeded_model(config=TINY, device="cpu", weights=None):
    vocabulary = Vocabulary(byte_level_tokenizer().to_str(), config["vocab_size"], 0)
    return LanguageModel(weights or seeded_weights(config), vocabulary, "seeded", "", device)


def save_checkpoint(folder, config=TINY, tensors=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    byte_level_tokenizer().save(str(folder / "tokenizer.json"))
    save_file(tensors or float_tensors(config), folder / "model.safetensors")
    return folder


def some_tokens(streams, length, vocabulary=TINY["vocab_size"]):
    words = np.frombuffer(hashlib.shake_128(b"tokens").digest(2 * streams * length), "<u2")
    return (words.astype(np.int64) % vocabulary).reshape(streams, length)


def logits_of(transformer, pattern, tokens, at_once=None, threads=1):
    streams = transformer.streams(pattern, *tokens.shape, threads)
    parts = np.hsplit(tokens, range(at_once, tokens.shape[1], at_once) if at_once else 1)
    states = np.hstack([streams.advance(part) for part in parts])
    return streams.logits(states.reshape(tokens.size, -1)).reshape(*tokens.shape, -1)


def divergence(logits, expected):
    """The mean KL divergence, in nats."""
    ours, theirs = (torch.as_tensor(each).log_softmax(-1) for each in (logits, expected))
    return (theirs.exp() * (theirs - ours)).sum(-1).mean().item()


def fingerprint(data):
    return hashlib.sha256(data).hexdigest()[:16]
