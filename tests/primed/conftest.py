import pytest
import samples

import kraft


@pytest.fixture(scope="session")
def model():
    return kraft.train(samples.events(1500), minutes=0.02)


@pytest.fixture(scope="session")
def other_model():
    return kraft.train(samples.sentences(40_000).splitlines(keepends=True), minutes=0)
