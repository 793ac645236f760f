"""The Numba executor is the same transformer as PyTorch's, to the last bit."""

import numpy as np
import pytest
import torch
from networks import architecture, random_network

from kraft.models.byte_transformer import executor
from kraft.models.byte_transformer.executor import Executor
from kraft.models.byte_transformer.network import Network
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.torch_backend.forward import TorchTransformer
from kraft.models.transformer.weights import Weights


class Tapped(TorchTransformer):
    """Its tokens are positions, and its input the sum of their taps' rows."""

    def embed(self, tokens, position):
        embed = super().embed
        return sum(embed(rows[None], position) for rows in self.rows[tokens[0]].T)


def reference(network, data):
    layout = network.architecture
    model = Tapped(Weights(layout.shape, network.tensors), "cpu")
    model.rows = torch.from_numpy(layout.tap_rows(data[None])[0])
    streams = model.streams(layout.pattern, 1, len(data))
    return streams.logits(streams.advance(np.arange(len(data))[None])[0])


def logits(network, data):
    return np.array(list(Executor(network).logits(data)))


def noise(size):
    return np.random.default_rng(size).integers(0, 256, size, np.uint8)


@pytest.mark.parametrize("scale", [1e-9, 1, 6, 5000])
@pytest.mark.parametrize(
    ("pattern", "sizes"),
    [
        (Pattern(16, 2, 1, 1, 6), {"layers": 2}),
        (Pattern(48, 1, 0, 0, 1), {"width": 48, "heads": 3, "key_heads": 3, "head_size": 32}),
        (Pattern(32, 2, 2, 0, 5), {"heads": 4, "key_heads": 2, "head_size": 80, "hidden": 112}),
        (Pattern(16, 1, 0, 3, 9, seed=7), {"layers": 3}),
    ],
)
def test_logits_equal_pytorchs_past_blocks_schedules_and_the_horizon(
    pattern, sizes, scale, monkeypatch
):
    monkeypatch.setattr(executor, "STRETCH", 100)
    network, data = random_network(architecture(pattern=pattern, **sizes), scale=scale), noise(330)
    expected = reference(network, data)
    assert np.isfinite(expected).all()
    assert np.array_equal(logits(network, data), expected)


def test_the_longest_sums_do_not_overflow():
    tensors = random_network(layout := architecture(width=1024, hidden=1024)).tensors
    for name, tensor in tensors.items():
        if name != "angles":
            tensor[...] = 127 if tensor.dtype == np.int8 else 1
    network, data = Network(layout, tensors), noise(20)
    assert np.array_equal(logits(network, data), reference(network, data))


def test_each_image_is_a_stream_of_its_own():
    network, images = random_network(architecture((9, 5, 3))), noise(3 * 135)
    expected = [reference(network, image) for image in images.reshape(3, -1)]
    assert np.array_equal(logits(network, images), np.concatenate(expected))
