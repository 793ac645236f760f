"""The float network that learns, against the exact one that codes."""

import dataclasses

import numpy as np
import pictures
import pytest
import samples
import torch
from torch.utils.flop_counter import FlopCounterMode

from kraft.models.byte_transformer.executor import Executor
from kraft.models.transformer.pattern import Pattern
from kraft.training.neural import shrinking
from kraft.training.neural.corpus import PADDING, Corpus
from kraft.training.neural.design import design
from kraft.training.neural.parameters import Folding
from kraft.training.neural.transformer import Noise, logits

CPU = torch.device("cpu")
TEXTS = [samples.sentences(700, seed)[:size] for seed, size in enumerate([1, 500, 16, 333])]
PHOTOS = [pictures.photo(9, 13, seed=seed).tobytes() for seed in range(2)]


def random_network(streams, image=None, device=CPU):
    architecture = design(64, image)
    corpus = Corpus(streams, architecture)
    folding = Folding(architecture, corpus.data, device)
    generator = torch.Generator().manual_seed(0)
    parameters = {
        name: (torch.randn(each.shape, generator=generator) / 6).to(device)
        for name, each in folding.initial(0).items()
    }
    return architecture, folding(parameters), corpus


@pytest.mark.parametrize(("streams", "image"), [(TEXTS, None), (PHOTOS, (9, 13, 3))])
def test_a_batch_gives_the_logits_of_each_stream_in_the_exact_engine(streams, image, device):
    architecture, matrices, corpus = random_network(streams, image, device)
    batch = corpus.batch(np.arange(len(corpus)), device)
    network, _ = shrinking.quantise(architecture, matrices, [batch], [batch])
    rounded = {
        name: torch.from_numpy(network.tensors[name] * network.tensors[f"{name}.steps"]).to(device)
        for name in matrices
    }
    floats = logits(architecture, rounded, batch)[batch.targets != PADDING].cpu().numpy()
    executor = Executor(network)
    exact = [row for each in streams for row in executor.logits(np.array(list(each), np.uint8))]
    assert np.std(floats - exact) < 0.03 * np.std(floats)


def test_an_epoch_holds_each_byte_once_and_a_long_stream_keeps_its_taps():
    text = samples.sentences(2500)
    architecture, _, corpus = random_network([b"ab", text])
    assert sorted(corpus.draw(seed=1, first=len(corpus), count=len(corpus))) == [0, 1, 2, 3]
    batch = corpus.batch(np.arange(1, 4), CPU)
    real = batch.targets != PADDING
    assert bytes(batch.targets[real].tolist()) == text
    whole = architecture.tap_rows(np.frombuffer(text, np.uint8)[None])
    assert np.array_equal(batch.rows[real], whole[0])


def test_work_is_linear_in_the_length_of_a_sequence():
    architecture, matrices, _ = random_network(TEXTS)
    shape = dataclasses.replace(architecture.shape, trained_length=4096)
    architecture = dataclasses.replace(architecture, shape=shape, pattern=Pattern(16, 2, 1, 1, 256))

    def operations(length):
        batch = Corpus([bytes(length)], architecture).batch(np.array([0]), CPU)
        plainly = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
        with plainly, FlopCounterMode(display=False) as counter:
            logits(architecture, matrices, batch)
        return counter.get_total_flops()

    assert operations(4096) == 16 * operations(256) > 0


@pytest.mark.parametrize("probabilities", [(0.2, 0, 0), (0, 0.2, 0), (0, 0, 0.2)])
def test_each_kind_of_noise_acts_and_follows_its_seed(probabilities):
    architecture, matrices, corpus = random_network(TEXTS)
    batch = corpus.batch(np.array([1]), CPU)
    noises = [Noise(torch.Generator().manual_seed(seed), *probabilities) for seed in (1, 1, 2)]
    first, again, other = (logits(architecture, matrices, batch, noise) for noise in noises)
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert noises[0].on_branch(torch.ones(4000, 4, 4)).mean() == pytest.approx(1, abs=0.03)


def test_pruning_is_gradual_and_takes_the_smallest():
    shares = [shrinking.sparsity_at(spent / 10, 0.5) for spent in range(11)]
    assert shares == sorted(shares) and (shares[1], shares[8]) == (0, 0.5) and len({*shares}) > 4
    dense = Folding(design(64, None), None, CPU).initial(0)
    dense["up"][1] *= 100
    sparse = shrinking.pruned(dense, 0.4)
    assert torch.equal(sparse["embedding"], dense["embedding"])
    for before, after in zip(dense["up"], sparse["up"], strict=True):
        assert (after == 0).float().mean() == pytest.approx(0.4, abs=0.04)
        assert 0 < before[after == 0].abs().max() < after[after != 0].abs().min()
