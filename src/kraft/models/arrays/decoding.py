"""Read a run of integers from its tree of nodes."""

from dataclasses import dataclass

import numpy as np

from kraft.errors import CorruptError
from kraft.models.arrays import residuals
from kraft.models.arrays.adaptive import Adaptive
from kraft.models.arrays.bits import Mask, Values, put, signed_number
from kraft.models.arrays.lists import read_list
from kraft.models.arrays.mappings import READERS, Node
from kraft.models.arrays.prediction import Predictor
from kraft.support.wire import Fields

MAX_DEPTH = 6
_NODES = frozenset(Node)


@dataclass(frozen=True)
class NodeReader:
    """Reads as many integers as `missing` is long. Where it is true, nothing was stored."""

    fields: Fields
    missing: Mask
    depth: int = 0

    def beside(self) -> Values:
        return NodeReader(self.fields, self.missing, self.depth + 1).read()

    def apart(self, count: int) -> Values:
        return NodeReader(self.fields, np.zeros(count, np.bool_), self.depth + 1).read()

    def read(self) -> Values:
        if self.depth > MAX_DEPTH:
            raise CorruptError("an array's nodes are nested too deeply")
        node, count = self.fields.choice("array node", _NODES), len(self.missing)
        if node == Node.CONSTANT:
            return np.full(count, signed_number(self.fields, "constant"), np.int64)
        if node == Node.LISTED:
            return read_list(self.fields, count)
        if node == Node.PREDICTED:
            predictor = Predictor.read(self.fields, count)
            values = residuals.decode(self.fields, self.missing)
            predictor.add(values, self.missing)
            return values
        if node == Node.ADAPTIVE:
            adaptive = Adaptive.read(self.fields, self.missing)
            adaptive.run(values := residuals.decode(self.fields, self.missing), decoding=True)
            return values
        if node == Node.MISSING:
            filler = signed_number(self.fields, "fill value")
            missing = self.apart(count) != 0
            values = NodeReader(self.fields, missing | self.missing, self.depth + 1).read()
            put(values, missing, filler)
            return values
        restore, values = READERS[node](self), self.beside()
        if np.count_nonzero(self.missing):
            put(values, self.missing, 0)
        restore(values)
        return values
