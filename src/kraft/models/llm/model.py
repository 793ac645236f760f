"""A pretrained language model as kraft's compressor."""

import hashlib
import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError, ModelError
from kraft.models.llm import layout
from kraft.models.llm.flow import flow
from kraft.models.llm.header import DIGEST_BYTES, MAX_SIZE, Header, Identity, Plan
from kraft.models.llm.token_coder import MAX_TOKEN_BYTES
from kraft.models.llm.vocabulary import Vocabulary
from kraft.models.llm.walk import LEVELS, Walk, memory_needed, plan_for
from kraft.models.piece import (
    Bytes,
    Codec,
    EncodePieces,
    Piece,
    Progress,
    no_progress,
    scaled,
    silenced,
)
from kraft.models.spans import joined
from kraft.models.transformer.devices import checked_transformer
from kraft.models.transformer.weights import Weights
from kraft.support.wire import Fields

_CONTROLS = bytes(set(range(32)) - set(b"\t\n\f\r\x1b"))
_MIB = 1 << 20
_DETOKENISED_AT_ONCE = 1 << 16


class Coded(NamedTuple):
    """A payload, and where its bits went."""

    payload: bytes
    token_bits: NDArray[np.float32]
    token_ends: NDArray[np.int64]
    """Where each token ends in the data."""


def is_text(data: bytes) -> bool:
    """Whether a language model may gain: at most a tenth is control codes or not UTF-8."""
    readable = data.translate(None, _CONTROLS).decode(errors="ignore").encode()
    return len(readable) * 10 >= len(data) * 9


class LanguageModel:
    """A transformer and its vocabulary, as an `OutsideModel`."""

    def __init__(
        self,
        weights: Weights,
        vocabulary: Vocabulary,
        name: str,
        revision: str = "",
        device: str = "cpu",
    ) -> None:
        digest = hashlib.sha256(weights.digest() + vocabulary.digest()).digest()
        self.identity = Identity(name, revision, digest[:DIGEST_BYTES])
        self.transformer, self.vocabulary = checked_transformer(weights, device), vocabulary
        self.files: list[Path] = []
        self.older_reading: Callable[[], LanguageModel | None] = lambda: None
        """Loads its folder as kraft 0.1.0 did."""
        self.refusal = ""
        """Why it may only decode: it is such a reading, of a folder that is now refused."""
        # One text already keeps every core busy, and a second would double the memory.
        self.turn = threading.Lock()

    @property
    def id(self) -> str:
        """Its name, revision and hash, as messages give them."""
        return str(self.identity)

    def __repr__(self) -> str:
        return f"<LanguageModel {self.id} on {self.transformer.device}>"

    def with_digest(self, digest: bytes) -> "LanguageModel | None":
        """The reading of this model's files that an archive names, if there is one."""
        model = self if self.identity.digest == digest else self.older_reading()
        return model if model and model.identity.digest == digest else None

    def require_encoding(self) -> None:
        if self.refusal:
            raise ModelError(self.refusal)

    def image_coder(self, threads: int) -> None:
        """A language model has none."""

    def memory(self, size: int) -> int:
        """The most that coding `size` bytes allocates, beside the model itself."""
        shape = self.transformer.shape
        return max(memory_needed(shape, plan_for(level, max(size, 1), shape)) for level in LEVELS)

    def encode_pieces(
        self, data: Bytes, level: int, plain: EncodePieces, progress: Progress, threads: int
    ) -> list[Piece]:
        """The pieces that `plain` gives, each coded by this model instead if that is smaller."""
        pieces = []
        for piece in plain(data, silenced(progress)):
            text = joined(data, piece.spans).tobytes()
            budget = len(piece.payload) - 1
            if budget <= len(self.identity.to_bytes()) or not is_text(text):
                progress(len(text))
            elif coded := self.encode(text, level, progress, threads, budget):
                piece = Piece(Codec.LANGUAGE, piece.spans, coded.payload)
            pieces.append(piece)
        return pieces

    def encode(
        self,
        text: bytes,
        level: int,
        progress: Progress = no_progress,
        threads: int | None = None,
        budget: float = math.inf,
    ) -> Coded | None:
        """The payload of `text`, or None as soon as it passes `budget` bytes."""
        self.require_encoding()
        if not 0 < len(text) <= MAX_SIZE:
            raise ValueError(f"a language model takes 1 to {MAX_SIZE} bytes at a time")
        with self.turn:
            flowed = flow(text)
            tokens = self.vocabulary.tokenise(flowed.text)
            plan = plan_for(level, len(tokens), self.transformer.shape)
            gaps = memoryview(layout.encode(flowed))
            header = Header(self.identity, plan, self._mebibytes(plan), gaps).to_bytes()
            buffer = np.empty(MAX_TOKEN_BYTES * len(tokens) + 8, np.uint8)
            walk = Walk(self.transformer, self.vocabulary, plan, buffer, tokens)
            report = scaled(progress, plan.tokens, len(text))
            if not walk.run(threads, report, most_bytes=budget - len(header)):
                return None
        payload = header + walk.coder.finish()
        ends = flowed.original_positions(np.cumsum(self.vocabulary.lengths[tokens]))
        return Coded(payload, walk.bits, ends) if len(payload) <= budget else None

    def decode(
        self,
        payload: memoryview,
        size: int,
        progress: Progress = no_progress,
        threads: int | None = None,
    ) -> Bytes:
        """The `size` bytes of a payload that this model wrote."""
        fields = Fields(payload)
        header = Header.read(fields, size)
        plan, code = header.plan, np.array(fields.rest(), np.uint8)
        if plan.pattern.horizon * plan.pattern.block > self.transformer.shape.trained_length:
            raise CorruptError("its attention reaches farther than its model was trained for")
        # Old archives must pass, so no release may need twice what the first one did.
        if self._mebibytes(plan) > 2 * header.mebibytes:
            raise CorruptError("a piece needs far more memory than it declares")
        with self.turn:
            walk = Walk(self.transformer, self.vocabulary, plan, code)
            if not walk.run(threads, scaled(progress, plan.tokens, size), most_bytes=len(code) + 8):
                raise CorruptError("the code of its tokens ends too early")
        tokens, lengths = walk.tokens, self.vocabulary.lengths
        if tokens.max() >= len(lengths) or lengths[tokens].sum() > size:
            raise CorruptError(f"its tokens do not make {size} bytes")
        parts = np.array_split(tokens, 1 + len(tokens) // _DETOKENISED_AT_ONCE)
        text = b"".join(self.vocabulary.detokenise(each.tolist()) for each in parts)
        return layout.decode(header.layout, text, size)

    def _mebibytes(self, plan: Plan) -> int:
        return -(-memory_needed(self.transformer.shape, plan) // _MIB)

    def costs(self, data: bytes, level: int = 6) -> NDArray[np.float64]:
        """The bits that each byte costs. A token's bits are spread over its bytes.

        The header and the line layout are left out.
        """
        coded = self.encode(bytes(data), level) if len(data) else None
        if coded is None:
            return np.zeros(0)
        widths = np.diff(coded.token_ends, prepend=0)
        return np.repeat(coded.token_bits / widths, widths)
