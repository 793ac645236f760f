"""The engine is exact, and it computes what transformers does."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from language_models import (
    TINY,
    fingerprint,
    float_tensors,
    logits_of,
    noise,
    seeded_weights,
    some_tokens,
)

from kraft.models.llm.llama import quantise_checkpoint
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.rope import turn_rates
from kraft.models.transformer.shape import MAX_WEIGHT
from kraft.models.transformer.torch_backend import attention, products
from kraft.models.transformer.torch_backend.arithmetic import (
    Rotation,
    as_angles,
    exp2_,
    root_mean_square,
)
from kraft.models.transformer.torch_backend.devices import Pace, paced
from kraft.models.transformer.torch_backend.forward import Streams, Transformer

CPU = torch.device("cpu")
DENSE = Pattern(16, 8, 0, 0, 8)
SPARSE = Pattern(4, 2, 1, 2, 12, seed=7)
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@st.composite
def patterns(draw):
    counts = draw(st.integers(1, 3)), draw(st.integers(0, 2)), draw(st.integers(0, 3))
    return Pattern(draw(st.integers(1, 6)), *counts, sum(counts) + draw(st.integers(0, 5)))


def divergence(logits, expected):
    """The mean KL divergence, in nats."""
    ours, theirs = logits.log_softmax(-1), expected.log_softmax(-1)
    return (theirs.exp() * (theirs - ours)).sum(-1).mean().item()


def test_logits_never_change(tiny):
    logits = logits_of(tiny.transformer, SPARSE, some_tokens(3, 150))
    assert fingerprint(logits.numpy().tobytes()) == "a5a8d4a3097fbb78"


@settings(deadline=None, max_examples=15, derandomize=True)
@given(patterns(), st.integers(1, 7))
def test_a_stream_is_the_same_whole_or_stepwise_and_in_any_batch(tiny, pattern, at_once):
    tokens = some_tokens(3, 50)
    whole = logits_of(tiny.transformer, pattern, tokens)
    assert torch.equal(logits_of(tiny.transformer, pattern, tokens[1:2], at_once), whole[1:2])


def test_groups_and_float_products_change_nothing(tiny, monkeypatch):
    tokens = some_tokens(5, 70)
    expected = logits_of(tiny.transformer, SPARSE, tokens)
    monkeypatch.setitem(attention._GROUP_NUMBERS, "cpu", 1500)
    monkeypatch.setattr(tiny.transformer, "product", products.in_floats)
    assert torch.equal(logits_of(tiny.transformer, SPARSE, tokens), expected)


def test_the_callers_settings_change_nothing_and_are_kept(tiny):
    tokens = some_tokens(8, 128)
    expected = logits_of(tiny.transformer, DENSE, tokens)
    torch.set_float32_matmul_precision("medium")
    torch.set_flush_denormal(True)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            assert torch.equal(logits_of(tiny.transformer, DENSE, tokens), expected)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_flush_denormal(False)
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"tie_word_embeddings": False, "head_dim": 24, "num_key_value_heads": 4},
        {"rope_scaling": LLAMA3},
        {"rope_scaling": {"rope_type": "linear", "factor": 4.0}},
        {"model_type": "qwen2", "num_key_value_heads": 1},
        {"model_type": "mistral", "sliding_window": 128, "max_position_embeddings": 999},
    ],
)
def test_predictions_agree_with_transformers(reference, changes):
    theirs, tokens = reference(TINY | changes), some_tokens(2, 128)
    saved = theirs.config.to_dict()
    weights = quantise_checkpoint(saved, float_tensors(TINY | changes).__getitem__)
    assert weights.shape.trained_length == 128
    assert weights.digest() == seeded_weights(TINY | changes).digest()
    assert divergence(logits_of(Transformer(weights), DENSE, tokens), theirs(tokens).logits) < 2e-3


def masked_logits(model, pattern, tokens, positions=None):
    """transformers' dense attention, with each layer under the pattern's mask."""
    length = tokens.shape[1]
    blocks, hooks = torch.arange(length) // pattern.block, []
    for layer, module in enumerate(model.model.layers):
        seen = [torch.isin(blocks, torch.tensor(pattern.visible(int(x), layer))) for x in blocks]
        mask = torch.where(torch.stack(seen).tril(), 0.0, -math.inf)[None, None]

        def hook(_, args, options, mask=mask):
            return args, options | {"attention_mask": mask}

        hooks.append(module.register_forward_pre_hook(hook, with_kwargs=True))
    logits = model(tokens, position_ids=positions).logits
    for each in hooks:
        each.remove()
    return logits


@pytest.mark.parametrize(
    "pattern",
    [
        Pattern(4, 2, 0, 0, 2),
        Pattern(8, 1, 2, 0, 16),
        Pattern(4, 2, 1, 2, 32),
        Pattern(4, 1, 0, 3, 7),
    ],
)
def test_sparse_attention_is_dense_attention_under_its_mask(tiny, reference, pattern):
    theirs, tokens = reference(TINY), some_tokens(2, 128)
    ours = logits_of(tiny.transformer, pattern, tokens)
    assert divergence(ours, masked_logits(theirs, pattern, tokens)) < 2e-3
    assert divergence(ours, theirs(tokens).logits) > 0.05


def test_global_blocks_stay_within_the_horizon(reference):
    config = TINY | {"num_hidden_layers": 1}
    pattern, tokens, positions = Pattern(4, 2, 2, 1, 8), some_tokens(8, 400), torch.arange(400)
    ours = logits_of(Transformer(seeded_weights(config)), pattern, tokens)[:, -4:]
    unmoved = masked_logits(reference(config), pattern, tokens, positions[None])
    positions[:8] += 400 - 32
    moved = masked_logits(reference(config), pattern, tokens, positions[None])
    assert divergence(ours, moved[:, -4:]) < 2e-3 < 0.05 < divergence(ours, unmoved[:, -4:])


@given(patterns(), st.integers(0, 10**6) | st.integers(0, 20), st.integers(0, 255))
def test_a_block_sees_a_bounded_set_of_earlier_blocks(pattern, index, layer):
    visible = pattern.visible(index, layer)
    assert visible == sorted(set(visible)) and visible[-1] == index
    assert len(visible) == min(index + 1, pattern.slots)
    assert all(each < pattern.globals or index - each < pattern.horizon for each in visible)


def test_random_blocks_are_drawn_evenly():
    pattern = Pattern(1, 2, 0, 3, 12)
    ages = [index - x for index in range(20, 2020) for x in pattern.visible(index, 0)[:3]]
    assert np.abs(np.bincount(ages)[2:] - 600).max() < 80


@given(st.integers(1, 5000))
def test_a_pattern_can_be_cut_to_any_trained_length(length):
    pattern = Pattern(32, 40, 1, 4, 128).within(length)
    assert pattern.block * pattern.horizon <= length


def test_memory_stops_growing_with_length(tiny):
    sizes = [attention.cache_bytes(tiny.transformer.shape, SPARSE, 3, n) for n in (100, 10**9)]
    streams = Streams(tiny.transformer, SPARSE, 3, 10**9)
    held = sum(x.nbytes for each in streams._attention for x in (*each._slots, *each._store))
    assert sizes == [held, held]


def test_streams_refuse_what_they_have_no_room_for(tiny):
    with pytest.raises(ValueError, match="2 streams of at most 5 tokens"):
        Streams(tiny.transformer, SPARSE, 2, 5).advance(some_tokens(2, 6))
    with pytest.raises(ValueError, match="trained"):
        Streams(tiny.transformer, Pattern(16, 2, 0, 0, 9), 1, 5)


@pytest.mark.parametrize("size", [MAX_WEIGHT, 1e-30, 0.0])
def test_extreme_weights_give_finite_logits(size):
    tensors = {name: each.sign() * size for name, each in float_tensors(TINY).items()}
    model = Transformer(quantise_checkpoint(TINY, tensors.__getitem__))
    assert logits_of(model, SPARSE, some_tokens(2, 30)).isfinite().all()


@pytest.mark.parametrize("terms", [1, 1024, 1025, 3000])
def test_products_are_exact_at_the_extremes(terms):
    left = torch.cat([noise("left", 3, terms) * 73, torch.full((1, terms), 127)]).char()
    right = torch.cat([noise("right", terms, 5) * 73, torch.full((terms, 1), -127)], 1).char()
    for product in products.in_floats, products.fastest_product(CPU):
        assert torch.equal(product(left, right).long(), left.long() @ right.long())


def test_a_product_that_saturates_is_not_used(monkeypatch):
    def saturating(left, right):
        pairs = ((left.long() + 128)[:, :, None] * right).unflatten(1, (-1, 2)).sum(2)
        return pairs.clamp(-32768, 32767).sum(1) - 128 * right.sum(0)

    monkeypatch.setattr(torch, "_int_mm", saturating)
    assert products.fastest_product(CPU) is products.in_floats


def test_elementary_functions_are_close_to_the_true_ones():
    exponents = torch.linspace(-60, 60, 100_001)
    assert (exp2_(exponents.clone()) / exponents.exp2() - 1).abs().max() < 0.004
    rows = noise("rows", 9, 64) * 10.0 ** torch.arange(-4, 5)[:, None]
    expected = (rows.square().mean(1, keepdim=True) + 1e-5).sqrt()
    torch.testing.assert_close(root_mean_square(rows, 1e-5), expected, rtol=1e-4, atol=0)


def test_rotation_depends_on_distance_alone_at_any_position():
    angles, (query, key) = as_angles(turn_rates(10000.0, 8)), noise("heads", 2, 1, 8)
    turned = Rotation(angles, 3, 1, CPU)(torch.tensor([[1.0, 1, 0, 0, 0, 0, 0, 0]]))[0, [0, 1, 4]]
    assert turned.tolist() == pytest.approx([math.cos(3), math.cos(0.3), math.sin(3)])
    scores = [
        (Rotation(angles, at + 5, 1, CPU)(query) * Rotation(angles, at, 1, CPU)(key)).sum().item()
        for at in (0, 10**12)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)


def test_the_pace_follows_the_load():
    pace = Pace(8)
    for free_cores in 8, 2, 8:
        seconds = []
        for _ in range(1500):
            seconds.append(1 / pace.threads if pace.threads <= free_cores else pace.threads)
            pace.record(seconds[-1])
        assert np.mean(seconds[-750:]) < 1.1 / free_cores


def test_pacing_keeps_to_the_limit_and_restores_the_threads():
    torch.set_num_threads(3)
    try:
        assert max(paced((torch.get_num_threads() for _ in range(9)), 2)) == 2
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)
