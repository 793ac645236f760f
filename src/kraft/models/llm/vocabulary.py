"""Tokens as strings of bytes. Only an encoder runs the tokenizer, and it checks the result.

After the model's own tokens come 256 literals, one for each byte, so that any input has tokens.
"""

import hashlib
import json
import re
from array import array
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from kraft.errors import ModelError
from kraft.support.wire import varints

Tokens = NDArray[np.int32]

_SLICE = 1 << 14
_SPACE_MARK = "\u2581"
_BYTE_TOKEN = re.compile("<0x([0-9A-F]{2})>")
_NOT_UTF8 = re.compile("([\udc80-\udcff]+)")


def _byte_level_alphabet() -> dict[int, int]:
    """Byte-level tokenizers show a printable byte as itself, and the others from U+0100 on."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    return dict(enumerate(others, 256))


def _token_bytes(description: dict[str, Any]) -> dict[int, bytes]:
    """They enter the model's hash, so those of a tokenizer that was accepted never change."""
    names: dict[str, int] = description["model"]["vocab"]
    if "ByteLevel" in json.dumps(description["decoder"]):
        alphabet = _byte_level_alphabet()
        by_id = {i: x.translate(alphabet).encode("latin-1", "replace") for x, i in names.items()}
    else:
        by_id = {
            i: bytes.fromhex(byte[1])
            if (byte := _BYTE_TOKEN.fullmatch(name))
            else name.replace(_SPACE_MARK, " ").encode()
            for name, i in names.items()
        }
    return by_id | {each["id"]: each["content"].encode() for each in description["added_tokens"]}


def _without_additions(part: Any) -> Any:
    """A part of a tokenizer's description, less the steps that add to the text or change it."""
    if isinstance(part, list):
        return [kept for each in part if (kept := _without_additions(each)) is not None]
    if not isinstance(part, dict):
        return part
    if part.get("type") in ("Prepend", "NFC", "NFKC"):
        return None
    if part.get("type") in ("ByteLevel", "Metaspace"):
        return part | {"add_prefix_space": False, "prepend_scheme": "never"}
    return {key: _without_additions(value) for key, value in part.items()}


class Vocabulary:
    """The `size` tokens of a tokenizer.json. Each stream begins with the token `start`."""

    def __init__(self, description: str, size: int, start: int) -> None:
        self.description, self.size, self.start = description, size, start
        try:
            by_id = _token_bytes(json.loads(description))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ModelError("its tokenizer.json does not describe a BPE tokenizer") from None
        if not (isinstance(start, int) and 0 <= start < size):
            raise ModelError(f"its first token, {start!r}, is not in its vocabulary")
        self.token_bytes = [by_id.get(token, b"") for token in range(size)]
        self.token_bytes += [bytes([byte]) for byte in range(256)]
        self.lengths = np.array([len(each) for each in self.token_bytes])
        single = {x[0]: i for i, x in reversed(list(enumerate(self.token_bytes))) if len(x) == 1}
        self._for_byte = [single[byte] for byte in range(256)]

    def digest(self) -> bytes:
        """The SHA-256 of all that decoding needs."""
        listed = b"".join(varints(len(each)) + each for each in self.token_bytes[: self.size])
        return hashlib.sha256(varints(self.start) + listed).digest()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        description = json.loads(self.description) | {"truncation": None, "padding": None}
        for part in "normalizer", "pre_tokenizer":
            description[part] = _without_additions(description.get(part))
        try:
            tokenizer = Tokenizer.from_str(json.dumps(description))
        except Exception as error:  # The library raises nothing more specific.
            raise ModelError(f"the model's tokenizer.json cannot be read: {error}") from None
        tokenizer.encode_special_tokens = True
        return tokenizer

    def detokenise(self, tokens: list[int]) -> bytes:
        return b"".join(map(self.token_bytes.__getitem__, tokens))

    def tokenise(self, data: bytes) -> Tokens:
        """Tokens whose bytes are exactly `data`, and no more of them than it has bytes."""
        tokens = array("i")
        for index, part in enumerate(_NOT_UTF8.split(data.decode(errors="surrogateescape"))):
            if index % 2:
                tokens.extend(self._for_byte[x] for x in part.encode(errors="surrogateescape"))
            elif part:
                self._add_text(part, tokens)
        return np.array(tokens, np.int32)

    def _add_text(self, text: str, tokens: "array[int]") -> None:
        """Halve `text` until the parts are short and the tokenizer leaves them as they are."""
        if len(text) <= _SLICE:
            found = self._tokenizer.encode(text, add_special_tokens=False).ids
            usable = all(each < self.size and self.token_bytes[each] for each in found)
            if usable and self.detokenise(found) == text.encode():
                return tokens.extend(found)
            if len(text) == 1:
                return tokens.extend(self._for_byte[byte] for byte in text.encode())
        middle = len(text) // 2
        space = text.rfind(" ", middle // 2 + 1, middle + 1)
        cut = space if space > 0 else middle
        self._add_text(text[:cut], tokens)
        self._add_text(text[cut:], tokens)
