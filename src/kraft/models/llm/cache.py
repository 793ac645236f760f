"""Quantised language models on disk, each under its hash, so that an archive can find its own.

The cache is only a shortcut: what cannot be read is made again, and what cannot be written is not.
"""

import contextlib
import hashlib
import json
import os
import re
import tempfile
from pathlib import Path

import xxhash
from safetensors import SafetensorError
from safetensors.numpy import save_file

from kraft import __version__
from kraft.errors import ModelError
from kraft.jit.cache import cache_folder, prune
from kraft.models.llm.header import DIGEST_BYTES, Identity
from kraft.models.llm.model import LanguageModel
from kraft.models.llm.tensor_files import read_tensors
from kraft.models.llm.vocabulary import Vocabulary
from kraft.models.transformer.shape import Shape
from kraft.models.transformer.weights import Weights

_FILE_NAME = re.compile(r"[0-9a-f]{32}\.(safetensors|source)")


def _entry(digest: bytes) -> Path:
    return cache_folder() / "models" / f"{digest.hex()}.safetensors"


def _checksum(entry: Path) -> bytes:
    with entry.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).digest()


def note_for(sources: list[Path]) -> Path:
    """The file that tells which entry was made from `sources`, as they are now."""
    states = [(each.name, str(each.resolve()), each.stat()) for each in sources]
    key = [(*names, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for *names, x in states]
    name = xxhash.xxh3_128_hexdigest(ascii((__version__, key)).encode())
    return cache_folder() / "models" / f"{name}.source"


def verified_digest(note: Path) -> bytes | None:
    """The digest in a note, if every byte of that entry is still as it was written.

    The digest alone covers what decoding needs. Encoding needs the tokenizer's rules too.
    """
    with contextlib.suppress(OSError):
        stored = note.read_bytes()
        digest, checksum = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
        if _checksum(_entry(digest)) == checksum:
            _mark_used(note)
            return digest
    return None


def _mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


def load(identity: Identity, device: str) -> LanguageModel | None:
    """The cached model with this digest, if it is there and whole."""
    try:
        stored, notes = read_tensors(_entry(identity.digest))
        tensors = {name: each.array() for name, each in stored.items()}
        weights = Weights(Shape(**json.loads(notes["shape"])), tensors)
        vocabulary = Vocabulary(notes["tokenizer"], weights.shape.vocabulary, int(notes["start"]))
        model = LanguageModel(weights, vocabulary, identity.name, identity.revision, device)
    except (OSError, ModelError, ValueError, KeyError, TypeError):
        return None
    if model.identity != identity:
        return None
    _mark_used(_entry(identity.digest))
    return model


def save(model: LanguageModel, weights: Weights, note: Path) -> None:
    entry, vocabulary = _entry(model.identity.digest), model.vocabulary
    notes = {
        "shape": weights.described(),
        "tokenizer": vocabulary.description,
        "start": str(vocabulary.start),
    }
    with contextlib.suppress(OSError, SafetensorError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        prune(entry.parent, _FILE_NAME)
        with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
            save_file(weights.tensors, draft := Path(folder, entry.name), notes)
            note.write_bytes(model.identity.digest + _checksum(draft))
            draft.replace(entry)
