"""A model from a .kmodel file, of either kind, as the container uses it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

from kraft.errors import NewerFormatError
from kraft.models.costs import Costs
from kraft.models.piece import Bytes, EncodePieces, ImageCoder, Piece, Progress
from kraft.models.primed import file, line_ends
from kraft.models.primed.family import NAME_BYTES
from kraft.models.primed.pieces import PieceEncoder
from kraft.models.primed.primed import MAX_PRIMING, Primed, no_limit
from kraft.support.text import naming

if TYPE_CHECKING:
    from kraft.models.byte_transformer.network import Network
    from kraft.models.byte_transformer.pieces import BlendedEncoder
    from kraft.models.byte_transformer.predictor import Blended


@dataclass(frozen=True, eq=False, repr=False)
class KModel:
    """An `OutsideModel`. `primed` is what the file `stored` describes."""

    stored: bytes
    primed: Primed
    files: list[Path] = field(default_factory=list)

    @classmethod
    def read(
        cls,
        stored: bytes,
        require: Callable[[int], None] = no_limit,
        most_samples: int = MAX_PRIMING,
    ) -> Self:
        """`require` is told of the memory that loading takes, before that is allocated."""
        kind, body = file.unseal(stored)
        if kind == file.PRIMED_MIXING:
            return cls(stored, Primed.read(body, require, most_samples))
        from kraft.models.byte_transformer.predictor import Blended
        from kraft.models.byte_transformer.stored import read_blend, read_network

        network, blend = read_network(body, require), read_blend(body)
        return cls(stored, Blended(Primed.read(body, require, most_samples), network, blend))

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        """For a file of its own. Within an archive, the container gives the remedy."""
        try:
            return cls.read(stored)
        except NewerFormatError as error:
            raise NewerFormatError(f"{error}; upgrade kraft to use this model") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with naming(os.fspath(path)):
            model = cls.from_bytes(file.read(Path(path)))
        model.files.append(Path(path).absolute())
        return model

    @property
    def id(self) -> str:
        return file.model_id(self.stored).hex()

    @property
    def network(self) -> "Network | None":
        return getattr(self.primed, "network", None)

    def _blended_encoder(self, threads: int) -> "BlendedEncoder":
        from kraft.models.byte_transformer.pieces import BlendedEncoder

        return BlendedEncoder(cast("Blended", self.primed), file.model_id(self.stored), threads)

    def encode_pieces(
        self, data: Bytes, level: int, plain: EncodePieces, progress: Progress, threads: int
    ) -> list[Piece]:
        if self.network:
            return self._blended_encoder(threads).pieces(data, plain, progress)
        encoder = PieceEncoder(self.primed, file.model_id(self.stored), threads)
        return encoder.pieces(data, plain, progress)

    def image_coder(self, threads: int) -> ImageCoder | None:
        of_images = self.network and self.network.architecture.image
        return self._blended_encoder(threads) if of_images else None

    def memory(self, size: int) -> int:
        return self.primed.memory(size)

    def measure(self, payload: memoryview, data: Bytes, progress: Progress) -> Costs:
        """What each byte cost in one of its pieces."""
        named = NAME_BYTES[self.primed.codec]
        bits = line_ends.meter(self.primed, payload[named:], data, progress)
        detail = f"{self.id}, from {self.primed.size:,} bytes of samples"
        if self.network:
            detail += f" and a network of {self.network.architecture.parameters:,} weights"
        return Costs("learned model" if self.network else "trained model", detail, named, bits)
