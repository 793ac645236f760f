import numpy as np
import pytest
from networks import IMAGE, LETTERS, PIXELS, chain, primed_on, successor_network

from kraft.training.neural.building import build_model, fit_blend


def fitted(network, held_back):
    primed, body = primed_on(b"")
    return build_model(network, fit_blend(network, primed, held_back), primed, body)


@pytest.fixture(scope="session")
def model():
    """Its network knows the text, and its engine knows nothing."""
    return fitted(successor_network(LETTERS), [chain(LETTERS, 300, seed) for seed in range(9, 49)])


@pytest.fixture(scope="session")
def pictures():
    data = chain(PIXELS, 60 * np.prod(IMAGE), seed=1, width=IMAGE[1])
    return np.frombuffer(data, np.uint8).reshape(-1, *IMAGE[:2])


@pytest.fixture(scope="session")
def image_model():
    size, width = np.prod(IMAGE), IMAGE[1]
    held_back = [chain(PIXELS, size, seed, width) for seed in range(9, 29)]
    return fitted(successor_network(PIXELS, IMAGE), held_back)
