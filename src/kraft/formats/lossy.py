"""Replace the weights of a block by approximations, and keep account of the errors."""

import fnmatch
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kraft.errors import LossyError
from kraft.formats.recognise import format_of
from kraft.formats.regions import LONGEST, Job, Member, Region, result_of
from kraft.formats.safetensors import read_header
from kraft.formats.slabs import Slab
from kraft.formats.tensors import Tensor
from kraft.models.piece import Bytes, Codec, Piece
from kraft.models.tensors import lossless, quantised
from kraft.models.tensors.codebooks import METHODS
from kraft.models.tensors.conversions import to_float32
from kraft.models.tensors.elements import CONVERTIBLE
from kraft.models.tensors.symbols import length_of
from kraft.support.wire import Fields

FEWEST_BITS, MOST_BITS = 1, 12
# Below this, the tables and the scales would take too much of the budget.
_FEWEST_WEIGHTS = 1 << 12
_ALWAYS_EXACT = re.compile(
    r"(norm[a-z]?[_\d]*|(^|[._])(ln|bn)(_\w+|\d*))(\.\d+)?(\.\w+)?$|bias(es)?(_\w+)?(\.weight)?$",
    re.IGNORECASE,
)
# Embeddings, and the output layer that is often tied to one. Its errors reach the logits directly.
_EMBEDDING = re.compile(
    r"emb|lm_head|(^|\.)(wte|wpe|shared)\.weight|^output\.weight", re.IGNORECASE
)
_MOST_EXTRA_BITS = 1


@dataclass
class TensorLoss:
    """What the lossy mode did to one tensor.

    Attributes:
        weights: how many of its weights were approximated.
        stored_bytes: what they take in the archive.
        largest: the largest difference between a weight and its restored value.
    """

    name: str
    weights: int = 0
    stored_bytes: int = 0
    largest: float = 0.0
    squared_error: float = 0.0
    squared_weights: float = 0.0

    @property
    def bits(self) -> float:
        """The stored bits per weight, scales and tables included."""
        return 8 * self.stored_bytes / self.weights

    @property
    def relative(self) -> float:
        """The root mean square of the error, over that of the weights."""
        return math.sqrt(self.squared_error / (self.squared_weights or 1))


def combined(name: str, parts: Iterable[TensorLoss]) -> TensorLoss:
    total = TensorLoss(name)
    for part in parts:
        total.weights += part.weights
        total.stored_bytes += part.stored_bytes
        total.largest = max(total.largest, part.largest)
        total.squared_error += part.squared_error
        total.squared_weights += part.squared_weights
    return total


@dataclass(frozen=True)
class _Chosen(Slab):
    """A slab to approximate. It can be a copy only of another such slab."""


@dataclass(frozen=True)
class _Coded(Region):
    codec: Codec
    payload: bytes

    @classmethod
    def encode_all(cls, regions: Sequence[Self], data: Bytes, job: Job) -> Iterator[Piece]:
        return (Piece(each.codec, [(each.start, each.stop)], each.payload) for each in regions)


class Lossy:
    """The settings for one safetensors file, and the errors that they led to."""

    def __init__(
        self, bits: float | None, method: str, prune: float, keep: Iterable[str] | str
    ) -> None:
        if bits is None and not prune:
            raise ValueError("give the bits for each weight, a fraction to prune, or both")
        if bits is not None and not FEWEST_BITS <= bits <= MOST_BITS:
            raise ValueError(f"bits must be from {FEWEST_BITS} to {MOST_BITS}, not {bits}")
        if not 0 <= prune < 1:
            raise ValueError(f"prune must be a fraction from 0 to below 1, not {prune}")
        if method not in METHODS:
            raise ValueError(f"method must be {' or '.join(map(repr, METHODS))}, not {method!r}")
        self.bits, self._method, self.prune = bits, method, prune
        self._keep = [keep] if isinstance(keep, str) else list(keep)
        self.unmatched = list(self._keep)
        self._losses: dict[int, TensorLoss] = {}
        self._chose_any = False
        self._header = bytearray()
        self._embedding_share: float | None = None

    def _is_kept(self, name: str) -> bool:
        matching = [each for each in self._keep if fnmatch.fnmatchcase(name, f"*{each}*")]
        self.unmatched = [each for each in self.unmatched if each not in matching]
        return bool(matching or _ALWAYS_EXACT.search(name))

    def _applies_to(self, tensor: Tensor, size: int) -> bool:
        return (
            not self._is_kept(tensor.name)
            and tensor.editable
            and tensor.element in CONVERTIBLE
            and len(tensor.stored_shape) > 1
            and size // tensor.element.width >= _FEWEST_WEIGHTS
        )

    def _read_header(self, data: Bytes, position: int, regions: list[Region]) -> None:
        """Gather the bytes before the first tensor, and weigh the embeddings among all matrices."""
        if position < LONGEST:
            self._header += data[: regions[0].start if regions else None].tobytes()
        if regions:
            header = bytes(self._header)
            tensors = result_of(read_header(Member()), lambda peek: header[peek.start : peek.stop])
            weights = [0, 0]
            for tensor in tensors:
                if self._applies_to(tensor, tensor.size):
                    weights[bool(_EMBEDDING.search(tensor.name))] += math.prod(tensor.shape)
            self._embedding_share = weights[True] / (sum(weights) or 1)

    def _bits_for(self, tensor: Tensor, mean: float) -> float:
        """The embeddings' bits differ from those of the other matrices, and the mean is kept.

        A bit more for the embeddings is cheap while they are a small share of the weights. From a
        third on, it does more good in the layers. The rule is measured, on small language models.
        """
        share = self._embedding_share
        if not share or share == 1:
            return mean
        most = min(_MOST_EXTRA_BITS, mean - FEWEST_BITS, MOST_BITS - mean)
        extra = max(-most, min(math.log2((1 - share) / (2 * share)), most))
        return mean + extra * (bool(_EMBEDDING.search(tensor.name)) - share)

    def choose(self, data: Bytes, position: int, regions: list[Region], last: bool) -> list[Region]:
        """Mark the slabs to approximate. Blocks must come in order."""
        if not position and format_of(data[:512].tobytes()) != "safetensors":
            raise LossyError(
                "only a safetensors file can be made lossy; convert it, or compress it exactly"
            )
        if self._embedding_share is None:
            self._read_header(data, position, regions)
        marked = [
            _Chosen(**vars(each))
            if isinstance(each, Slab) and self._applies_to(each.tensor, each.stop - each.start)
            else each
            for each in regions
        ]
        self._chose_any |= any(isinstance(each, _Chosen) for each in marked)
        if last and not self._chose_any:
            raise LossyError(
                f"there is no matrix of {_FEWEST_WEIGHTS} or more 16 or 32-bit floats that is not "
                "kept, so nothing can be made lossy; compress it exactly"
            )
        return marked

    def apply(
        self, data: Bytes, position: int, regions: list[Region], job: Job
    ) -> tuple[Bytes, list[Region]]:
        """The block as it will be restored, with ready payloads in place of the marked slabs."""
        restored, result = data.copy(), list(regions)
        for index, slab in enumerate(regions):
            if isinstance(slab, _Chosen):
                job.progress(0)
                own = slice(slab.start, slab.stop)
                codec, payload = self._approximate(slab, data[own], restored[own], job.level)
                self._account(slab, position, data[own], restored[own], len(payload))
                result[index] = _Coded(slab.start, slab.stop, codec, payload)
        restored.flags.writeable = False
        return restored, result

    def _approximate(
        self, slab: Slab, data: Bytes, restored: Bytes, level: int
    ) -> tuple[Codec, bytes]:
        element = slab.tensor.element
        if self.prune and quantised.has_negatives(data, element):
            restored[:] = data = quantised.pruned(data, element, self.prune)
            data.flags.writeable = False
        codec, exact = lossless.encode(data, lossless.narrowest(data, element), slab.columns, level)
        bits = math.inf if self.bits is None else self._bits_for(slab.tensor, self.bits)
        if 8 * len(exact) * element.width > bits * len(data):
            parts = quantised.encode(data, element, slab.columns, bits, self._method)
            if parts and length_of(parts) < len(exact):
                payload = b"".join(parts)
                quantised.decode(Fields(payload), restored)
                return Codec.TENSOR_QUANTISED, payload
        return codec, bytes(exact)

    def _account(self, slab: Slab, position: int, data: Bytes, restored: Bytes, size: int) -> None:
        weights, error = (to_float32(each, slab.tensor.element) for each in (data, restored))
        strange = np.flatnonzero(~np.isfinite(weights))
        weights[strange] = error[strange] = 0
        error -= weights
        own = TensorLoss(slab.tensor.name, len(weights), size, float(np.abs(error).max()))
        own.squared_error, own.squared_weights = (
            float(np.einsum("i,i", each, each, dtype=np.float64)) for each in (error, weights)
        )
        self._losses[position + slab.start] = own

    def losses(self) -> list[TensorLoss]:
        """One entry for each tensor that was approximated, in the order of the file."""
        parts = (part for _, part in sorted(self._losses.items()))
        by_name = itertools.groupby(parts, lambda part: part.name)
        return [combined(name, own) for name, own in by_name]
