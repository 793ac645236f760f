"""Load a language model from a folder, the Hugging Face hub or the cache."""

import contextlib
import functools
import re
from pathlib import Path

import huggingface_hub

from kraft.errors import ModelError
from kraft.models.llm import cache, checkpoint
from kraft.models.llm.header import MAX_NAME_BYTES, Identity
from kraft.models.llm.model import LanguageModel
from kraft.models.transformer.devices import chosen_device
from kraft.support.text import naming

_SNAPSHOT = re.compile(r"models--([\w.-]+)--([\w.-]+)/snapshots/([0-9a-f]{40})$", re.ASCII)


def _name_and_revision(folder: Path) -> tuple[str, str]:
    """A folder in the hub's cache keeps its names. Of any other, archives show only the last."""
    if hub := _SNAPSHOT.search(folder.resolve().as_posix()):
        return f"{hub[1]}/{hub[2]}"[:MAX_NAME_BYTES], hub[3]
    name = re.sub(r"^\W|[^\w.-]", "_", folder.resolve().name, flags=re.ASCII)
    return name[:MAX_NAME_BYTES] or "model", ""


def _as_first_release(folder: Path, device: str) -> LanguageModel | None:
    with contextlib.suppress(ModelError, OSError):
        parts = checkpoint.read_as_first_release(folder)
        return LanguageModel(*parts, *_name_and_revision(folder), device)
    return None


def _load(folder: Path, device: str) -> LanguageModel:
    note, names = cache.note_for(checkpoint.source_files(folder)), _name_and_revision(folder)
    digest = cache.verified_digest(note)
    if not (model := digest and cache.load(Identity(*names, digest), device)):
        weights, vocabulary = checkpoint.read(folder)
        model = LanguageModel(weights, vocabulary, *names, device)
        cache.save(model, weights, note)
    return model


def from_folder(folder: Path, device: str | None = None) -> LanguageModel:
    with naming(f"cannot use the model {folder}"):
        device = chosen_device(device)
        older = functools.cache(functools.partial(_as_first_release, folder.absolute(), device))
        try:
            model = _load(folder, device)
            model.older_reading = older
        except ModelError as error:
            if not (accepted := older()):
                raise
            model, accepted.refusal = accepted, f"cannot use the model {folder}: {error}"
    model.files = [each.absolute() for each in folder.iterdir() if each.is_file()]
    return model


def _local_snapshot(name: str, revision: str | None) -> Path | None:
    """The folder in which the hub's client keeps a whole model. It uses no network."""
    with contextlib.suppress(ValueError, ModelError):
        config = huggingface_hub.try_to_load_from_cache(name, checkpoint.CONFIG, revision=revision)
        if isinstance(config, str) and checkpoint.source_files(Path(config).parent):
            return Path(config).parent
    return None


def _download(name: str, revision: str | None) -> Path:
    try:
        config = huggingface_hub.hf_hub_download(name, checkpoint.CONFIG, revision=revision)
        folder = Path(config).parent
        checkpoint.read_config(folder)  # Another architecture is refused before its weights come.
        huggingface_hub.snapshot_download(
            name, revision=revision, allow_patterns=checkpoint.PATTERNS
        )
    except ModelError:
        raise
    except Exception as error:  # The client also lets the errors of its HTTP library through.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            "it was not found as a file or folder, and the Hugging Face hub did not give it "
            f"({cause}); check the name, the network and your access to it"
        ) from error
    return folder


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
    return from_folder(folder).with_digest(identity.digest) if folder else None
