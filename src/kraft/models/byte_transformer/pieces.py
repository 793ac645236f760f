"""When to code a piece with a network, which is tens of times slower than the other models.

So those always run first, and long data gets the network only if a sample of it does well.
"""

from dataclasses import dataclass

import numpy as np

from kraft.models.byte_transformer.predictor import Blended
from kraft.models.piece import Bytes, EncodePieces, Piece, Progress, scaled, silenced
from kraft.models.primed.pieces import PieceEncoder
from kraft.models.spans import coded_size

_SAMPLE = 1 << 15
_TEXT_STRETCH = 1 << 13
_CLEAR_GAIN = 0.95
# A sample of text lacks the repeats that the model will find in the whole.
_TEXT_ALLOWANCE = 1.2


@dataclass(frozen=True)
class BlendedEncoder(PieceEncoder):
    primed: Blended

    @property
    def image_bytes(self) -> int:
        return self.primed.network.architecture.image_bytes

    def _code(self, data: bytes, progress: Progress) -> bytes:
        """Pixels have no line ends, and taking one out would shift all the rest."""
        if self.image_bytes:
            return self.primed.encode(data, sized=True, progress=progress, threads=self.threads)
        return super()._code(data, progress)

    def _sample(self, data: Bytes) -> Bytes | None:
        """Images or stretches from all over `data`, unless it is too short to need a sample."""
        unit = self.image_bytes or _TEXT_STRETCH
        units, count = len(data) // unit, -(-_SAMPLE // unit)
        if units < 3 * count:
            return None
        chosen = (2 * np.arange(count) + 1) * units // (2 * count)
        return data[: units * unit].reshape(units, unit)[chosen].ravel()

    def images(self, data: Bytes, usual: int, progress: Progress, start: int = 0) -> list[Piece]:
        """A piece for the whole images from `start` on, if it is below `usual` bytes."""
        size, sample = len(data) - start, self._sample(data[start:])
        if sample is not None:
            expected = coded_size(self.modelled(sample, silenced(progress))) * size / len(sample)
            if expected > usual:
                progress(len(data))
                return []
        own = self.modelled(data, scaled(progress, size, len(data)), start)
        return own if coded_size(own) < usual else []

    def _unmarked_images(self, data: Bytes, plain: EncodePieces, progress: Progress) -> list[Piece]:
        """Plain bytes may be images after a short header, as in an IDX file."""
        start = len(data) % self.image_bytes
        if start == len(data):
            return plain(data, progress)
        usual = plain(data, silenced(progress))
        header = plain(data[:start], silenced(progress)) if start else []
        own = self.images(data, coded_size(usual) - coded_size(header), progress, start)
        return header + own if own else usual

    def pieces(self, data: Bytes, plain: EncodePieces, progress: Progress) -> list[Piece]:
        if self.image_bytes:
            return self._unmarked_images(data, plain, progress)
        usual, sample = plain(data, silenced(progress)), self._sample(data)
        if sample is not None:
            own = coded_size(self.modelled(sample, silenced(progress)))
            alone = coded_size(plain(sample, silenced(progress)))
            prorated = coded_size(usual) * len(sample) / len(data)
            if own > min(_CLEAR_GAIN * alone, _TEXT_ALLOWANCE * prorated):
                progress(len(data))
                return usual
        return min(usual, self.modelled(data, progress), key=coded_size)
