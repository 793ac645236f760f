"""The body of a byte transformer's file: the network, the blend, and a primed model's body."""

import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.errors import CorruptError, ModelError
from kraft.jit import readonly
from kraft.models.byte_transformer.blend import SETS, Blend, Rates
from kraft.models.byte_transformer.network import MAX_IMAGE_BYTES, SYMBOLS, Architecture, Network
from kraft.models.byte_transformer.taps import MAX_TAPS, Tap
from kraft.models.primed.primed import no_limit
from kraft.models.tensors import lossless, planes
from kraft.models.tensors.elements import BYTE, FLOAT32
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.rope import TURN_BITS
from kraft.models.transformer.shape import Shape
from kraft.support.parameters import read_numbers, write_numbers
from kraft.support.wire import Fields, varints

_SIZES = "width", "hidden", "layers", "heads", "key_heads", "head_size", "trained_length"
_COPIES_IN_LOADING = 4
_REAL = struct.Struct("<f")


def _tensor_to_bytes(tensor: NDArray[Any]) -> bytes:
    data = readonly(tensor.ravel().view(np.uint8))
    payload = planes.encode(
        data, lossless.narrowest(data, BYTE if tensor.itemsize == 1 else FLOAT32)
    )
    return varints(len(payload)) + payload


def _read_tensor(fields: Fields, kind: type[np.generic], *shape: int) -> NDArray[Any]:
    tensor, payload = np.empty(shape, kind), Fields(fields.sized("a tensor").toreadonly())
    planes.decode(payload, tensor.ravel().view(np.uint8))
    if payload.remaining:
        raise CorruptError("spare bytes follow a tensor")
    return tensor


def _reals(architecture: Architecture) -> dict[str, int]:
    """The length of each tensor of steps or gains. They are stored as one."""
    layout = architecture.layout.items()
    return {name: math.prod(shape) for name, (kind, shape) in layout if kind == np.float32}


def network_to_bytes(network: Network) -> bytes:
    architecture, tensors = network.architecture, network.tensors
    shape, taps = architecture.shape, architecture.taps
    reals = np.concatenate([tensors[name] for name in _reals(architecture)])
    return b"".join(
        [
            varints(*(getattr(shape, name) for name in _SIZES)) + _REAL.pack(shape.epsilon),
            architecture.pattern.to_bytes(),
            varints(*architecture.image or (0, 0, 0), len(taps)),
            *(tap.to_bytes() for tap in taps),
            varints(*tensors["angles"].tolist()),
            *(_tensor_to_bytes(tensors[name]) for name in architecture.matrices),
            _tensor_to_bytes(reals),
        ]
    )


def _read_architecture(fields: Fields) -> Architecture:
    sizes: dict[str, Any] = {
        name: fields.number(name.replace("_", " "), 1, 1 << 30) for name in _SIZES
    }
    (epsilon,) = _REAL.unpack(fields.take(_REAL.size))
    shape = Shape(SYMBOLS, **sizes, epsilon=epsilon, biased=False, tied=False)
    pattern = Pattern.read(fields)
    rows, columns, channels = (fields.number("size of an image", 0, MAX_IMAGE_BYTES) for _ in "yxc")
    taps = tuple(Tap.read(fields) for _ in range(fields.number("number of taps", 1, MAX_TAPS)))
    image = (rows, columns, channels) if rows or columns or channels else None
    return Architecture(shape, pattern, taps, image)


def read_network(fields: Fields, require: Callable[[int], None] = no_limit) -> Network:
    try:
        architecture = _read_architecture(fields)
        require(_COPIES_IN_LOADING * architecture.parameters)
        pairs = range(architecture.shape.head_size // 2)
        angles = [fields.number("angle", 0, (1 << TURN_BITS) - 1) for _ in pairs]
        tensors: dict[str, NDArray[Any]] = {"angles": np.array(angles, np.int64)}
        for name, shape in architecture.matrices.items():
            tensors[name] = _read_tensor(fields, np.int8, *shape)
        lengths = _reals(architecture)
        reals = _read_tensor(fields, np.float32, sum(lengths.values()))
        for name, length in lengths.items():
            tensors[name], reals = reals[:length], reals[length:]
        return Network(architecture, tensors)
    except ModelError as error:
        raise CorruptError(f"its network is unsound: {error}") from None


def blend_to_bytes(blend: Blend) -> bytes:
    return write_numbers(blend.rates, Rates()) + _tensor_to_bytes(blend.weights)


def read_blend(fields: Fields) -> Blend:
    rates = read_numbers(fields, Rates())
    return Blend(_read_tensor(fields, np.int8, SETS, 16), rates)
