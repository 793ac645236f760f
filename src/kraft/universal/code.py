"""What all codes for a model class have in common."""

import math
from abc import ABC, abstractmethod

import numpy as np

from kraft.coders.inputs import Payload, Values
from kraft.errors import SymbolError
from kraft.universal.channel import DECODING, ENCODING, Channel, State, Symbols
from kraft.universal.classes import MAX_LENGTH, Markov, as_symbols, checked_int


class Code(ABC):
    """A code for sequences whose length the decoder knows. It competes with `model`."""

    def __init__(self, model: Markov) -> None:
        if not isinstance(model, Markov):
            raise TypeError(f"a code takes a model class, such as Multinomial(4), not {model!r}")
        self.model = model

    def bits(self, data: Values) -> float:
        """The length of `data` in this code. It is infinite if the code rules `data` out."""
        return self._bits(self._symbols(data))

    def regret(self, data: Values) -> float:
        """How many bits longer `data` is than under the best member of the class."""
        return self.bits(data) - self.model.ml_bits(data)

    def split(self, data: Values) -> tuple[float, float]:
        """The bits for the model and those for the data, which add up to `bits`.

        A two-part code sends them apart. For any other, they are the regret and the ML length.
        """
        best = self.model.ml_bits(data)
        return self.bits(data) - best, best

    def encode(self, data: Values) -> bytes:
        """A payload within two bytes and 0.01% of `bits`. It holds no length and no checksum."""
        channel = Channel(ENCODING)
        self._transmit(channel, self._symbols(data))
        return channel.finish()

    def decode(self, payload: Payload, length: int) -> Symbols:
        """The `length` symbols of `payload`, as int32."""
        channel = Channel(DECODING, payload)
        symbols = np.zeros(checked_int(length, "length", 0, MAX_LENGTH), np.int32)
        self._transmit(channel, symbols)
        channel.finish()
        return symbols

    def _symbols(self, data: Values) -> Symbols:
        return as_symbols(data, self.model.alphabet_size)

    def _reserve(self, channel: Channel, symbols: Symbols) -> State:
        """The channel's kernel state, with room for `symbols`."""
        bits = self._bits(symbols) if channel.mode == ENCODING else 0.0
        if bits == math.inf:
            raise SymbolError(
                "every member of the code gives this data probability zero; add one that does not"
            )
        return channel.kernel_state(bits)

    @abstractmethod
    def _bits(self, symbols: Symbols) -> float: ...

    @abstractmethod
    def _transmit(self, channel: Channel, symbols: Symbols) -> None:
        """Write checked `symbols` to `channel`, or fill them in from it."""


class TwoPartCode(Code):
    """A code that sends a model, and then the data under it."""

    def split(self, data: Values) -> tuple[float, float]:
        return self._parts(self._symbols(data))

    def _bits(self, symbols: Symbols) -> float:
        return sum(self._parts(symbols))

    @abstractmethod
    def _parts(self, symbols: Symbols) -> tuple[float, float]: ...
