"""The two back ends are exact, and it computes what transformers does."""

import math
import threading

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from language_models import (
    GPT2,
    QWEN3,
    TINY,
    divergence,
    fingerprint,
    float_tensors,
    logits_of,
    noise,
    seeded_weights,
    some_tokens,
)

from kraft.jit import tasks
from kraft.models.llm.quantising import quantise_checkpoint
from kraft.models.transformer.numba_backend import streams as numba_streams
from kraft.models.transformer.numba_backend.streams import NumbaTransformer
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.rope import turn_rates, whole_angles
from kraft.models.transformer.shape import MAX_WEIGHT
from kraft.models.transformer.torch_backend import attention, products
from kraft.models.transformer.torch_backend.arithmetic import Rotation, exp2_, root_mean_square
from kraft.models.transformer.torch_backend.forward import TorchTransformer
from kraft.models.transformer.weights import cache_bytes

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


def in_both(weights, pattern, tokens, at_once=None):
    """Numba's logits, which must be PyTorch's to the last bit."""
    logits = logits_of(NumbaTransformer(weights), pattern, tokens, at_once)
    assert (
        logits.tobytes() == logits_of(TorchTransformer(weights, "cpu"), pattern, tokens).tobytes()
    )
    return logits


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (TINY, "a5a8d4a3097fbb78"),
        (QWEN3, "c6ea6ee46dc2de0c"),
        (GPT2 | {"n_positions": 150}, "72d1a25a942d4ea3"),
    ],
)
def test_logits_never_change(config, expected):
    logits = in_both(seeded_weights(config), SPARSE, some_tokens(3, 150))
    assert fingerprint(logits.tobytes()) == expected


@settings(deadline=None, max_examples=25, derandomize=True)
@given(st.data(), patterns(), st.integers(1, 7), st.integers(1, 5))
def test_the_back_ends_agree_for_any_sizes(data, pattern, at_once, streams):
    width, hidden, half_head, key_heads, sharing = (
        data.draw(st.integers(1, most)) for most in (40, 40, 20, 2, 6)
    )
    sizes = {"hidden_size": width, "intermediate_size": hidden, "head_dim": 2 * half_head}
    sizes |= {"num_attention_heads": key_heads * sharing, "num_key_value_heads": key_heads}
    sizes |= {"model_type": data.draw(st.sampled_from(["llama", "qwen2", "qwen3"]))}
    sizes |= {"tie_word_embeddings": data.draw(st.booleans())}
    in_both(seeded_weights(TINY | sizes), pattern, some_tokens(streams, 60), at_once)


@pytest.mark.parametrize("width", [1032, 1057, 2100, 4500])
def test_long_sums_round_as_the_two_limbs_do(width):
    """Numbers of one sign and nearly one size take both sums past 2**24."""
    config = TINY | {"hidden_size": width, "head_dim": 16, "num_hidden_layers": 1}
    tensors = {name: 1 + each.abs() / 1000 for name, each in float_tensors(config).items()}
    tensors["model.norm.weight"][1:] = 126.49 / 127
    tensors["model.embed_tokens.weight"][::2] = noise("mixed", 140, width)
    in_both(quantise_checkpoint(config, tensors.__getitem__), DENSE, some_tokens(2, 5))


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_change_nothing(tiny, threads, monkeypatch):
    tokens = some_tokens(5, 70)
    expected = logits_of(tiny.transformer, SPARSE, tokens)
    monkeypatch.setattr(numba_streams, "_WORK_PER_THREAD", 1)
    assert np.array_equal(logits_of(tiny.transformer, SPARSE, tokens, 9, threads), expected)


def test_a_thread_that_fails_stops_one_that_waits_for_it():
    def work(_):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        helpers.add(threading.current_thread())
        return tasks.STALLED

    helpers = set()
    with pytest.raises(KeyboardInterrupt):
        tasks.share(work, 3)
    for each in list(helpers):
        each.join(30)
        assert not each.is_alive()


def test_the_last_streams_can_end_early():
    weights, tokens = seeded_weights(), some_tokens(3, 20)
    expected = logits_of(NumbaTransformer(weights), SPARSE, tokens)[0, 9:]
    for model in NumbaTransformer(weights), TorchTransformer(weights, "cpu"):
        streams = model.streams(SPARSE, 3, 20)
        streams.advance(tokens[:, :9])
        assert np.array_equal(streams.logits(streams.advance(tokens[:1, 9:])[0]), expected)


@settings(deadline=None, max_examples=15, derandomize=True)
@given(patterns(), st.integers(1, 7))
def test_a_stream_is_the_same_whole_or_stepwise_and_in_any_batch(tiny, pattern, at_once):
    tokens = some_tokens(3, 50)
    whole = logits_of(tiny.transformer, pattern, tokens)
    assert np.array_equal(logits_of(tiny.transformer, pattern, tokens[1:2], at_once), whole[1:2])


def test_pytorchs_groups_change_nothing(monkeypatch):
    monkeypatch.setattr(attention, "_GROUP_NUMBERS", 1500)
    in_both(seeded_weights(), SPARSE, some_tokens(5, 70))


def test_the_callers_settings_change_nothing_and_are_kept(tiny):
    tokens, weights = some_tokens(8, 128), seeded_weights()
    expected = logits_of(tiny.transformer, DENSE, tokens)
    torch.set_float32_matmul_precision("medium")
    torch.set_flush_denormal(True)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            assert np.array_equal(in_both(weights, DENSE, tokens), expected)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_flush_denormal(False)
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    "config",
    [
        TINY,
        TINY | {"tie_word_embeddings": False, "head_dim": 24, "num_key_value_heads": 4},
        TINY | {"rope_scaling": LLAMA3},
        TINY | {"rope_scaling": {"rope_type": "linear", "factor": 4.0}},
        TINY | {"model_type": "qwen2", "num_key_value_heads": 1},
        TINY | {"model_type": "mistral", "sliding_window": 128, "max_position_embeddings": 999},
        QWEN3,
        GPT2,
    ],
)
def test_predictions_agree_with_transformers(reference, config):
    theirs, tokens = reference(config), some_tokens(2, 128)
    weights = quantise_checkpoint(theirs.config.to_dict(), float_tensors(config).__getitem__)
    assert weights.shape.trained_length == 128
    assert weights.digest() == seeded_weights(config).digest()
    ours = logits_of(NumbaTransformer(weights), DENSE, tokens)
    assert divergence(ours, theirs(torch.tensor(tokens)).logits) < 2e-3


def test_a_huge_gain_on_one_channel_of_the_keys_does_not_blur_the_others(reference):
    theirs, tokens = reference(QWEN3), some_tokens(2, 128)
    tensors = theirs.state_dict()
    for layer in range(2):
        tensors[f"model.layers.{layer}.self_attn.k_norm.weight"][[3, 15]] *= 300
        tensors[f"model.layers.{layer}.self_attn.q_norm.weight"][[3, 15]] /= 300
    ours = logits_of(NumbaTransformer(quantise_checkpoint(QWEN3, tensors.get)), DENSE, tokens)
    assert divergence(ours, theirs(torch.tensor(tokens)).logits) < 2e-3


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
    logits = model(torch.tensor(tokens), position_ids=positions).logits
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
    assert divergence(ours, theirs(torch.tensor(tokens)).logits) > 0.05


def test_global_blocks_stay_within_the_horizon(reference):
    config = TINY | {"num_hidden_layers": 1}
    pattern, tokens, positions = Pattern(4, 2, 2, 1, 8), some_tokens(8, 400), torch.arange(400)
    ours = logits_of(NumbaTransformer(seeded_weights(config)), pattern, tokens)[:, -4:]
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


@given(patterns(), st.integers(1, 200) | st.just(10**9))
def test_the_cache_takes_no_more_than_is_declared_at_any_length(tiny, pattern, length):
    shape = tiny.transformer.shape
    _, *arrays, _ = tiny.transformer.streams(pattern, 3, length)._cache
    most = cache_bytes(shape, pattern, 3, length)
    assert sum(each.nbytes for each in arrays) <= most <= cache_bytes(shape, pattern, 3, 200)


def test_streams_refuse_what_they_have_no_room_for(tiny):
    with pytest.raises(ValueError, match="2 streams of at most 5 tokens"):
        tiny.transformer.streams(SPARSE, 2, 5).advance(some_tokens(2, 6))


@pytest.mark.parametrize("config", [TINY, QWEN3, GPT2])
@pytest.mark.parametrize("size", [MAX_WEIGHT, 1e-30, 0.0])
def test_extreme_weights_give_finite_logits(size, config):
    tensors = {name: each.sign() * size for name, each in float_tensors(config).items()}
    weights = quantise_checkpoint(config, tensors.__getitem__)
    assert np.isfinite(in_both(weights, SPARSE, some_tokens(2, 30))).all()


@pytest.mark.parametrize("terms", [1, 1024, 1025, 3000])
def test_products_are_exact_at_the_extremes(terms):
    left = torch.cat([noise("left", 3, terms) * 73, torch.full((1, terms), 127)]).char()
    right = torch.cat([noise("right", terms, 5) * 73, torch.full((terms, 1), -127)], 1).char()
    assert torch.equal(products.in_floats(left, right).long(), left.long() @ right.long())


def test_a_product_that_saturates_is_found_out():
    def saturating(left, right):
        pairs = ((left.long() + 128)[:, :, None] * right).unflatten(1, (-1, 2)).sum(2)
        return pairs.clamp(-32768, 32767).sum(1) - 128 * right.sum(0)

    assert products._is_exact(products.in_floats, CPU) and not products._is_exact(saturating, CPU)


def test_elementary_functions_are_close_to_the_true_ones():
    exponents = torch.linspace(-60, 60, 100_001)
    assert (exp2_(exponents.clone()) / exponents.exp2() - 1).abs().max() < 0.004
    rows = noise("rows", 9, 64) * 10.0 ** torch.arange(-4, 5)[:, None]
    expected = (rows.square().mean(1, keepdim=True) + 1e-5).sqrt()
    torch.testing.assert_close(root_mean_square(rows, 1e-5), expected, rtol=1e-4, atol=0)


def test_rotation_depends_on_distance_alone_at_any_position():
    angles, (query, key) = whole_angles(turn_rates(10000.0, 8)), noise("heads", 2, 1, 8)
    turned = Rotation(angles, 3, 1, CPU)(torch.tensor([[1.0, 1, 0, 0, 0, 0, 0, 0]]))[0, [0, 1, 4]]
    assert turned.tolist() == pytest.approx([math.cos(3), math.cos(0.3), math.sin(3)])
    scores = [
        (Rotation(angles, at + 5, 1, CPU)(query) * Rotation(angles, at, 1, CPU)(key)).sum().item()
        for at in (0, 10**12)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)
