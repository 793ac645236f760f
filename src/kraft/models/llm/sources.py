"""Load a language model from a folder, the Hugging Face hub or the cache."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

import huggingface_hub
from safetensors import SafetensorError, safe_open

from kraft.errors import ModelError
from kraft.models.llm import cache
from kraft.models.llm.devices import chosen_device
from kraft.models.llm.header import MAX_NAME_BYTES, Identity
from kraft.models.llm.llama import Config, check_family, quantise_checkpoint
from kraft.models.llm.model import LanguageModel
from kraft.models.llm.vocabulary import Vocabulary
from kraft.support.text import naming

_CONFIG, _TOKENIZER, _WEIGHTS = "config.json", "tokenizer.json", "model*.safetensors"
_SNAPSHOT = re.compile(r"models--([\w.-]+)--([\w.-]+)/snapshots/([0-9a-f]{40})$", re.ASCII)


def _read_config(path: Path) -> Config:
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelError(f"its {_CONFIG} is not JSON: {error}") from None
    check_family(config if isinstance(config, dict) else {})
    return dict(config)


def _sources(folder: Path) -> list[Path]:
    """The configuration, the tokenizer and the weights."""
    if (folder / _CONFIG).is_file():
        _read_config(folder / _CONFIG)
    for pattern in _CONFIG, _TOKENIZER, _WEIGHTS:
        if not any(each.is_file() for each in folder.glob(pattern)):
            raise ModelError(f"it has no {pattern}; save it with transformers' save_pretrained")
    return [folder / _CONFIG, folder / _TOKENIZER, *sorted(folder.glob(_WEIGHTS))]


def _name_and_revision(folder: Path) -> tuple[str, str]:
    """A folder in the hub's cache keeps its names. Of any other, archives show only the last."""
    if hub := _SNAPSHOT.search(folder.resolve().as_posix()):
        return f"{hub[1]}/{hub[2]}"[:MAX_NAME_BYTES], hub[3]
    name = re.sub(r"^\W|[^\w.-]", "_", folder.resolve().name, flags=re.ASCII)
    return name[:MAX_NAME_BYTES] or "model", ""


def _start_token(config: Config) -> Any:
    tokens = [config.get("bos_token_id"), config.get("eos_token_id"), 0]
    first = next(each for each in tokens if each not in (None, []))
    return first[0] if isinstance(first, list) else first


def _quantised(sources: list[Path], name: str, revision: str, device: str) -> LanguageModel:
    config = _read_config(sources[0])
    try:
        files = [safe_open(each, "pt") for each in sources[2:]]
    except SafetensorError as error:
        raise ModelError(f"its weights are damaged ({error}); fetch them again") from None
    holders = {tensor: file for file in files for tensor in file.keys()}  # noqa: SIM118

    def read(tensor: str) -> Any:
        if tensor not in holders:
            raise ModelError(f"its weights lack {tensor}; fetch all of its files")
        return holders[tensor].get_tensor(tensor)

    weights = quantise_checkpoint(config, read)
    description = sources[1].read_text("utf-8-sig", "replace")
    vocabulary = Vocabulary(description, weights.shape.vocabulary, _start_token(config))
    model = LanguageModel(weights, vocabulary, name, revision, device)
    cache.save(model, weights, sources)
    return model


def from_folder(folder: Path, device: str | None = None) -> LanguageModel:
    with naming(f"cannot use the model {folder}"):
        sources, device = _sources(folder), chosen_device(device)
        name, revision = _name_and_revision(folder)
        digest = cache.digest_of(sources)
        cached = digest and cache.load(Identity(name, revision, digest), device)
        model = cached or _quantised(sources, name, revision, device)
    model.files = [each.absolute() for each in folder.iterdir() if each.is_file()]
    return model


def _local_snapshot(name: str, revision: str | None) -> Path | None:
    """The folder in which the hub's client keeps a whole model. It uses no network."""
    with contextlib.suppress(ValueError, ModelError):
        config = huggingface_hub.try_to_load_from_cache(name, _CONFIG, revision=revision)
        if isinstance(config, str) and _sources(Path(config).parent):
            return Path(config).parent
    return None


def _download(name: str, revision: str | None) -> Path:
    try:
        config = Path(huggingface_hub.hf_hub_download(name, _CONFIG, revision=revision))
        _read_config(config)  # Another architecture is refused before its weights are fetched.
        patterns = [_CONFIG, _TOKENIZER, _WEIGHTS]
        huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=patterns)
    except ModelError:
        raise
    except Exception as error:  # The client also lets the errors of its HTTP library through.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            "it was not found as a file or folder, and the Hugging Face hub did not give it "
            f"({cause}); check the name, the network and your access to it"
        ) from error
    return config.parent


def from_hub(source: str, device: str | None = None) -> LanguageModel:
    """The model `owner/name` or `owner/name@revision`, downloaded unless it is here already."""
    name, _, revision = source.partition("@")
    if folder := _local_snapshot(name, revision or None):
        with contextlib.suppress(ModelError):  # A download that was cut short lacks some weights.
            return from_folder(folder, device)
    with naming(f"cannot use the model {source}"):
        folder = _download(name, revision or None)
    return from_folder(folder, device)


def from_caches(identity: Identity) -> LanguageModel | None:
    """The model that an archive names, if this machine has it. It never downloads."""
    if model := cache.load(identity, chosen_device(None)):
        return model
    folder = identity.revision and _local_snapshot(identity.name, identity.revision)
    return from_folder(folder) if folder else None
