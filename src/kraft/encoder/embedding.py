"""Decide whether a frame carries its model, by which of the two is shorter."""

import dataclasses

from kraft.container.attributes import Attribute
from kraft.container.embedding import embeddable_file
from kraft.encoder.blocks import EncodedBlock
from kraft.models.piece import OutsideModel

HELD_BYTES = 64 << 20
"""A writer gives the model up if it has not paid when so many compressed bytes are waiting."""
_LONGER_VARINTS = 16


def _with_model(block: EncodedBlock, value: bytes) -> EncodedBlock:
    return dataclasses.replace(block, attributes={**block.attributes, Attribute.MODEL: value})


class Embedder:
    """Holds blocks back, with the model and without, until the model has paid for itself."""

    def __init__(self, model: OutsideModel | None) -> None:
        self._file = embeddable_file(model)
        assert model
        self._id = bytes.fromhex(model.id)
        self._usual: list[EncodedBlock] = []
        self._modelled: list[EncodedBlock] = []
        self._gain = self._held = 0
        self._carried: bool | None = None

    def may_pay(self, usual: EncodedBlock, *, alone: bool) -> bool:
        """Whether a block, which may be `alone` in its frame, is worth coding with the model."""
        return self._carried is not False and not (alone and usual.body_length <= len(self._file))

    def take(self, usual: EncodedBlock, modelled: EncodedBlock) -> list[EncodedBlock]:
        """The blocks that can be written now, given the two forms of the next."""
        better = min(usual, _with_model(modelled, self._id), key=lambda each: each.body_length)
        if self._carried is not None:
            return [better if self._carried else usual]
        first = not self._usual
        self._usual.append(usual)
        self._modelled.append(_with_model(better, self._file) if first else better)
        self._gain += usual.body_length - self._modelled[-1].body_length
        self._held += usual.body_length + better.body_length
        if self._gain > _LONGER_VARINTS or self._held > HELD_BYTES:
            return self.flush()
        return []

    def flush(self) -> list[EncodedBlock]:
        """Decide now, and give up the blocks that were held."""
        self._carried = self._carried or self._gain > _LONGER_VARINTS
        blocks = self._modelled if self._carried else self._usual
        self._usual, self._modelled = [], []
        return blocks
