"""The pieces of an ordinary archive that a trained model codes: part of its id, then a code."""

from dataclasses import dataclass

import numpy as np

from kraft.errors import CorruptError, ModelMismatchError
from kraft.models.piece import Bytes, Codec, EncodePieces, OutsideModel, Piece, Progress, silenced
from kraft.models.primed import line_ends
from kraft.models.primed.file import ID_BYTES
from kraft.models.primed.primed import MAX_DATA, Primed
from kraft.models.spans import coded_size
from kraft.support.wire import Fields

NAME_BYTES = {Codec.PRIMED: ID_BYTES, Codec.LEARNED: 4}
"""How much of the id starts a piece. In one small image, each byte counts."""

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


def decode(
    codec: int,
    payload: memoryview,
    size: int,
    progress: Progress,
    model: OutsideModel | None,
    threads: int,
) -> Bytes:
    fields = Fields(payload)
    needed, primed = fields.take(NAME_BYTES[Codec(codec)]).hex(), getattr(model, "primed", None)
    if not (model and primed and primed.codec == codec and model.id.startswith(needed)):
        given = f", not {model.id}" if model else ""
        raise ModelMismatchError(
            f"it needs the trained model {needed}{given}; pass that one with --model or model="
        )
    if size > MAX_DATA:
        raise CorruptError(f"a piece declares {size} bytes, more than its model can hold")
    return np.frombuffer(line_ends.decode(primed, fields.rest(), size, progress, threads), np.uint8)
