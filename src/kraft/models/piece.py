"""What every model family hands to the container."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kraft.models.registry import Codec as Codec

Bytes = NDArray[np.uint8]

Progress = Callable[[int], None]
"""Called between slices of work with the bytes done since the last call. It cancels by raising."""


def no_progress(_: int) -> None:
    """Ignore progress."""


@dataclass(frozen=True)
class Piece:
    """Stretches of a block that are joined in order and coded as one payload."""

    codec: Codec
    spans: list[tuple[int, int]]
    payload: bytes | memoryview


EncodePieces = Callable[[Bytes, Progress], list[Piece]]


class ImageCoder(Protocol):
    """A model of images of one size."""

    @property
    def image_bytes(self) -> int: ...

    def images(self, data: Bytes, usual: int, progress: Progress) -> list[Piece]:
        """A piece for all of `data`, which is whole images, if it is below `usual` bytes."""


class OutsideModel(Protocol):
    """A model that archives name rather than hold. Its family's decoder is handed it again."""

    @property
    def id(self) -> str:
        """Its name in messages."""

    @property
    def files(self) -> list[Path]:
        """The files that it was loaded from, which must not be overwritten or removed."""

    def encode_pieces(
        self, data: Bytes, level: int, plain: EncodePieces, progress: Progress, threads: int
    ) -> list[Piece]:
        """Pieces that cover `data`. `plain` gives them without this model."""

    def image_coder(self, threads: int) -> ImageCoder | None:
        """For regions of pixels, which `encode_pieces` never sees."""

    def memory(self, size: int) -> int:
        """The most that coding `size` bytes allocates, either way, beside the model itself."""


def scaled(progress: Progress, work: int, size: int) -> Progress:
    """Report progress through `work` units as progress through `size` bytes."""
    done = 0

    def report(count: int) -> None:
        nonlocal done
        before, done = done, done + count
        progress((before + count) * size // work - before * size // work)

    return report


def silenced(progress: Progress) -> Progress:
    """`progress` for work that is not counted, but can still be cancelled."""
    return lambda _: progress(0)
