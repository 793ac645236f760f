"""Read a Hugging Face model folder as transformers does, or as kraft 0.1.0 did.

The two readings differ only for unusual folders. The older is kept because archives name its hash.
"""

import contextlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.errors import ModelError
from kraft.models.llm.architectures import Config, in_llamas_terms
from kraft.models.llm.quantising import OUTPUT, quantise_checkpoint
from kraft.models.llm.tensor_files import read_tensors
from kraft.models.llm.vocabulary import Vocabulary
from kraft.models.transformer.weights import Weights

CONFIG, _TOKENIZER = "config.json", "tokenizer.json"
_WEIGHTS, _INDEX = "model*.safetensors", "model.safetensors.index.json"
PATTERNS = [CONFIG, _TOKENIZER, _WEIGHTS, _INDEX]
"""The files to download."""

_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelError(f"its {path.name} is not JSON: {error}") from None
    return content if isinstance(content, dict) else {}


def read_config(folder: Path) -> Config:
    """It refuses an architecture that kraft does not run."""
    return in_llamas_terms(_read_json(folder / CONFIG))[1]


def source_files(folder: Path) -> list[Path]:
    """Every file that may bear on the model. It refuses a folder that lacks a needed one."""
    if (folder / CONFIG).is_file():
        read_config(folder)
    for pattern in CONFIG, _TOKENIZER, _WEIGHTS:
        if not any(each.is_file() for each in folder.glob(pattern)):
            raise ModelError(f"it has no {pattern}; save it with transformers' save_pretrained")
    patterns = CONFIG, _TOKENIZER, "*.safetensors", "*.index.json"
    return sorted(each for pattern in patterns for each in folder.glob(pattern) if each.is_file())


def _weight_files(folder: Path, config: Config) -> list[Path]:
    """The file that the configuration names, or the single file, or the shards of the index."""
    usual = [name for name in ("model.safetensors", _INDEX) if (folder / name).is_file()]
    name = config.get("transformers_weights") or next(iter(usual), None)
    if name is None:
        return sorted(folder.glob("model-*-of-*.safetensors")) or sorted(folder.glob(_WEIGHTS))
    present = {each.name: each for each in source_files(folder)}
    try:
        index = _read_json(present[name]) if name.endswith(".json") else {"weight_map": {"": name}}
        return [present[each] for each in sorted(set(index["weight_map"].values()))]
    except (KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"its {name} leads to no weights ({error}); fetch all its files") from None


class _Tensors:
    """The tensors of some safetensors files. Of two with one name, the later file's counts."""

    def __init__(self, paths: list[Path]) -> None:
        self.places = {name: x for each in paths for name, x in read_tensors(each)[0].items()}

    def __call__(self, name: str) -> NDArray[Any]:
        if name not in self.places:
            raise ModelError(f"its weights lack {name}; fetch all of its files")
        return self.places[name].array()


def _tie(tensors: _Tensors, embedding: str) -> bool:
    """Whether a tie in the configuration holds: the files have one matrix, or two equal ones."""
    if OUTPUT not in tensors.places:
        return True
    tensors.places.setdefault(embedding, tensors.places[OUTPUT])
    return np.array_equal(tensors(embedding), tensors(OUTPUT))


def _tokenizer_text(folder: Path) -> str:
    return (folder / _TOKENIZER).read_text("utf-8-sig", "replace")


def _with_decoder(text: str) -> str:
    """A `Vocabulary` goes by the decoder, which a tokenizer need not have to encode."""
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        tokenizer = json.loads(text)
        for affix in "continuing_subword_prefix", "end_of_word_suffix":
            if tokenizer["model"].get(affix):
                raise ModelError(f"its tokenizer sets {affix}; choose another model")
        encoding = json.dumps([tokenizer.get("normalizer"), tokenizer.get("pre_tokenizer")])
        decoder = _BYTE_LEVEL if "ByteLevel" in encoding else tokenizer.get("decoder")
        return json.dumps(tokenizer | {"decoder": decoder})
    return text


def _model(config: Config, tensors: _Tensors, tokenizer: str) -> tuple[Weights, Vocabulary]:
    weights = quantise_checkpoint(config, tensors)
    starts = [config.get("bos_token_id"), config.get("eos_token_id"), 0]
    start = next(each for each in starts if each not in (None, []))
    start = start[0] if isinstance(start, list) else start
    return weights, Vocabulary(tokenizer, weights.shape.vocabulary, start)


def read(folder: Path) -> tuple[Weights, Vocabulary]:
    """The model that transformers loads from `folder`."""
    config = read_config(folder)
    tensors, names = _Tensors(_weight_files(folder, config)), in_llamas_terms(config)[0].names
    # A base model, which has no output layer, is saved without the prefix.
    tensors.places = {names.prefix + name: x for name, x in tensors.places.items()} | tensors.places
    if config.get("tie_word_embeddings"):
        config["tie_word_embeddings"] = _tie(tensors, f"{names.prefix}{names.embedding}.weight")
    return _model(config, tensors, _with_decoder(_tokenizer_text(folder)))


def read_as_first_release(folder: Path) -> tuple[Weights, Vocabulary]:
    """It takes every file of weights, and believes the configuration's tie and the decoder."""
    tensors = _Tensors(sorted(folder.glob(_WEIGHTS)))
    return _model(read_config(folder), tensors, _tokenizer_text(folder))
