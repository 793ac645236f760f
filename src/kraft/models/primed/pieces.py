"""The pieces of an ordinary archive that a trained model codes: part of its id, then a code."""

from dataclasses import dataclass

from kraft.models.piece import Bytes, EncodePieces, Piece, Progress, silenced
from kraft.models.primed import line_ends
from kraft.models.primed.family import NAME_BYTES
from kraft.models.primed.primed import Primed
from kraft.models.spans import coded_size

_SAMPLE = 1 << 16


@dataclass(frozen=True)
class PieceEncoder:
    primed: Primed
    name: bytes
    threads: int

    def _code(self, data: bytes, progress: Progress) -> bytes:
        return line_ends.encode(self.primed, data, progress, self.threads)

    def modelled(self, data: Bytes, progress: Progress, start: int = 0) -> list[Piece]:
        """The piece for `data` from `start` on."""
        codec = self.primed.codec
        code = self._code(data[start:].tobytes(), progress)
        return [Piece(codec, [(start, len(data))], self.name[: NAME_BYTES[codec]] + code)]

    def pieces(self, data: Bytes, plain: EncodePieces, progress: Progress) -> list[Piece]:
        """`data` with the model or without, whichever is smaller. For long data, by a sample."""
        if len(data) <= 4 * _SAMPLE:
            return min(
                plain(data, silenced(progress)), self.modelled(data, progress), key=coded_size
            )
        # Far past its samples, the model's tables are too small and its head start matters little.
        if len(data) > 4 * self.primed.size:
            return plain(data, progress)
        sample = data[len(data) // 2 :][:_SAMPLE]
        own, usual = (
            coded_size(each(sample, silenced(progress))) for each in (self.modelled, plain)
        )
        return (self.modelled if own * 10 < usual * 9 else plain)(data, progress)
