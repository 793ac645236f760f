"""Tiny language models of each supported architecture, and archives under them and a real one."""

import dataclasses
import itertools
import json
import tempfile
from unittest import mock

from golden.parts import Golden, compressed, of_pieces
from golden.reading import listed, model_of
from language_models import GPT2, PROSE, TINY, byte_level_tokenizer, float_tensors
from safetensors.torch import save
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from weights import tar_of

from kraft.api.models import open_model
from kraft.models.llm import layout
from kraft.models.llm.header import Plan, Tuning
from kraft.models.piece import Codec
from kraft.models.transformer.pattern import Pattern

SMOL = "HuggingFaceTB/SmolLM2-135M"
SMALL = TINY | {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}


def _byte_fallback_tokenizer():
    """As SentencePiece has it: a mark for the space, and a token for some of the bytes."""
    names = [
        "<s>",
        "</s>",
        *(f"<0x{byte:02X}>" for byte in range(8, 100)),
        *"▁abcdefghijklmnoprstuw",
    ]
    vocabulary = {name: number for number, name in enumerate([*names, "▁t", "he", "▁the"])}
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he")]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    tokenizer.add_special_tokens(names[:2])
    return tokenizer


def _checkpoint(name, tokenizer, config=SMALL, **changes):
    config = config | changes
    tensors = {name: each.bfloat16() for name, each in float_tensors(config).items()}
    members = {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": tokenizer.to_str().encode(),
        "model.safetensors": save(tensors),
    }
    return compressed(f"language-{name}.folder.kft", tar_of(members))


def _under(checkpoint, name, *texts):
    with tempfile.TemporaryDirectory() as scratch:
        model = model_of(checkpoint.name, scratch)._model
    coded = [(Codec.LANGUAGE, model.encode(text, 1).payload, text) for text in texts]
    return of_pieces(f"language-{name}.kft", coded, model=checkpoint.name)


def _sparse_plan(_level, tokens, _shape):
    """Random blocks, a horizon that moves, and no number at its default."""
    tuning = Tuning(*(each + 1 for each in dataclasses.astuple(Tuning())))
    return Plan(tokens, 9, Pattern(4, 2, 1, 2, 8, seed=7), tuning)


def _language():
    yield (llama := _checkpoint("llama", byte_level_tokenizer(), num_key_value_heads=1))
    repeats = b"the tide and the tide and the \xff wind~\r\n" * 11
    yield _under(llama, "llama", repeats, b"One line, with plain gaps.\n")

    scaling = {"rope_type": "llama3", "factor": 4.0, "original_max_position_embeddings": 32}
    scaling |= {"low_freq_factor": 0.5, "high_freq_factor": 4.0}
    small = {"vocab_size": 125, "num_hidden_layers": 1, "bos_token_id": None, "eos_token_id": [1]}
    other = {"model_type": "qwen2", "tie_word_embeddings": False, "rope_scaling": scaling}
    yield (qwen := _checkpoint("qwen2", _byte_fallback_tokenizer(), **small | other))
    other = {"model_type": "mistral", "sliding_window": 64, "head_dim": 4}
    other |= {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 50.0}}
    yield (mistral := _checkpoint("mistral", _byte_fallback_tokenizer(), **small | other))

    own_layout = (dataclasses.replace(layout.PRESET, own_rate=50),)
    with mock.patch("kraft.models.llm.model.plan_for", _sparse_plan):
        archives = [_under(qwen, "qwen2", PROSE)]
        with mock.patch.object(layout.encode, "__defaults__", own_layout):
            archives.append(_under(mistral, "mistral", PROSE))
    yield from archives


def _later_architectures():
    sizes = {"num_hidden_layers": 1, "head_dim": 6}
    yield (qwen := _checkpoint("qwen3", byte_level_tokenizer(), model_type="qwen3", **sizes))
    yield _under(qwen, "qwen3", PROSE[:200])
    sizes = {"n_embd": 12, "n_head": 2, "n_layer": 1, "n_positions": 40}
    yield (gpt2 := _checkpoint("gpt2", byte_level_tokenizer(), GPT2, **sizes))
    yield _under(gpt2, "gpt2", PROSE[:350])
    with mock.patch("kraft.models.llm.model.plan_for", _sparse_plan):
        archive = _under(qwen, "neighbours", PROSE + PROSE.swapcase()[:500])
    yield archive


def _records(folder="language-llama.folder.kft"):
    """An empty one, a stored one, two that are short and one that is long."""
    records = [b"", b"\0\1", b"the and " * 6, b"the tide~ " * 9, b"the tide and the wind " * 20]
    with tempfile.TemporaryDirectory() as scratch:
        model = model_of(folder, scratch)
    assert [each[0] > 1 for each in model.compress_records(records[1:])] == [0, 1, 1, 0]
    for suffix, check in ("records", True), ("unchecked.records", False):
        blobs = listed(model.compress_records(records, check=check))
        yield Golden(f"language-llama.{suffix}", blobs, listed(records), model=folder)


def _real_language_model():
    model, text = open_model(SMOL), PROSE[:87]
    coded = Codec.LANGUAGE, model.encode(text, 1).payload, text
    yield of_pieces("language-smollm2.kft", [coded], model=f"{SMOL}@{model.identity.revision}")


def files():
    return itertools.chain(_language(), _later_architectures(), _records(), _real_language_model())
