"""The size of a transformer."""

from dataclasses import dataclass

from kraft.errors import ModelError

MAX_WEIGHT = 4096.0
"""With no weight above this, no activation overflows, so there is never a NaN."""

_LIMITS = {
    "vocabulary": 1 << 19,
    "width": 1 << 14,
    "hidden": 1 << 16,
    "layers": 256,
    "heads": 256,
    "key_heads": 256,
    "head_size": 256,
    "trained_length": 1 << 30,
}


@dataclass(frozen=True)
class Shape:
    """A decoder with RMS normalisation, rotary positions, grouped heads and SwiGLU, as in Llama.

    A model's hash covers the names of these fields. A new one must stay out of old models' hashes.
    """

    vocabulary: int
    width: int
    hidden: int
    layers: int
    heads: int
    key_heads: int
    head_size: int
    trained_length: int
    epsilon: float = 1e-5
    biased: bool = False
    """Whether queries, keys and values have a bias."""
    tied: bool = True
    """Whether the embedding serves as the output matrix too."""

    def __post_init__(self) -> None:
        for name, limit in _LIMITS.items():
            value = getattr(self, name)
            if not (isinstance(value, int) and 1 <= value <= limit):
                raise ModelError(f"its {name.replace('_', ' ')} is {value!r}, not 1 to {limit}")
        if self.heads % self.key_heads or self.head_size % 2:
            raise ModelError("its heads must have an even size, and share key heads evenly")
        if not 2.0**-40 <= self.epsilon <= 1:
            raise ModelError(f"its normalisation's epsilon is {self.epsilon}, not 2**-40 to 1")
