"""Small networks with random weights, which need no training."""

import numpy as np

from kraft.models.byte_transformer.blend import Blend
from kraft.models.byte_transformer.network import Architecture, Network
from kraft.models.byte_transformer.taps import COLUMN, Tap
from kraft.models.mixing.presets import PRESETS, SMALL_TEXT
from kraft.models.mixing.tree import NIBBLES
from kraft.models.primed.primed import Primed
from kraft.models.primed.workspace import Framing
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.rope import turn_rates, whole_angles
from kraft.models.transformer.shape import Shape
from kraft.training.neural.building import build_model

TEXT_TAPS = Tap.back(1), Tap.back(2), Tap.back(1, 2, rows=61)
IMAGE_TAPS = Tap.pixel(0, -1), Tap.pixel(-1, 0), Tap.pixel(-1, 1), Tap.coordinate(COLUMN, 5)
PATTERN = Pattern(block=16, window=2, globals=1, randoms=1, horizon=6)
IMAGE = 20, 24, 1
# Each leads through all sixteen, since 5 b + 3 has the full period modulo 16.
LETTERS = [0x40 + (5 * b + 3) % 16 for b in range(16)]
PIXELS = [16 * (7 * b % 16) + (5 * b + 3) % 16 for b in range(16)]


def architecture(image=None, pattern=PATTERN, **sizes):
    sizes = {"width": 16, "hidden": 32, "layers": 1, "heads": 2, "key_heads": 1, **sizes}
    shape = Shape(
        256, **{"head_size": 16, **sizes}, trained_length=8192, epsilon=2**-16, tied=False
    )
    return Architecture(shape, pattern, IMAGE_TAPS if image else TEXT_TAPS, image)


def random_network(architecture, seed=0, scale=1.0):
    rng, tensors = np.random.default_rng(seed), {}
    for name, (kind, size) in architecture.layout.items():
        if kind == np.int8:
            tensors[name] = rng.integers(-127, 128, size, np.int8)
        elif kind == np.float32:
            unit = 1 if name.endswith("gains") else scale / 400
            tensors[name] = (rng.uniform(0.5, 1.5, size) * unit).astype(np.float32)
    tensors["angles"] = whole_angles(turn_rates(1000, architecture.shape.head_size))
    return Network(architecture, tensors)


def primed_on(text):
    return Primed.prime(text, PRESETS[SMALL_TEXT], NIBBLES, Framing(ord("\n"), 60_000, 0))


def tiny_model(text=b"", image=None, seed=0):
    """A learned model whose engine has seen `text`, and whose network knows nothing."""
    return build_model(random_network(architecture(image), seed), Blend.even(), *primed_on(text))


def successor_network(successors, image=None):
    """A network that expects `successors[b % 16]` after the byte `b`. Its layers do nothing."""
    network = random_network(architecture(image))
    tensors = network.tensors
    for name, tensor in tensors.items():
        if name != "angles":
            tensor[...] = 0 if tensor.dtype == np.int8 else 1
    tensors["embedding"][np.arange(257) % 16, np.arange(257)] = 1
    tensors["output"][:, successors] = 3 + np.eye(16, dtype=np.int8)
    return network


def chain(successors, size, seed=0, width=None):
    """Bytes that follow `successors` nine times in ten. Each row of `width` starts afresh."""
    rng, data = np.random.default_rng(seed), bytearray()
    for lucky, other in zip(rng.random(size) < 0.9, rng.choice(successors, size), strict=True):
        before = data[-1] if len(data) % (width or size) else 256
        data.append(successors[before % 16] if lucky else other)
    return bytes(data)
