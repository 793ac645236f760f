import io

import numpy as np
import pytest
from weights import matrix, safetensors, saved, stored_as

import kraft
from kraft.formats import cutter, tensors

VALUES = matrix(256, 320)


def restored(blob, name):
    return kraft.read_tensor(io.BytesIO(blob), name)


@pytest.mark.parametrize("method", ["uniform", "kmeans"])
@pytest.mark.parametrize(("dtype", "bits"), [("BF16", 1), ("F16", 2.5), ("BF16", 4), ("F32", 8)])
def test_the_budget_is_met_and_the_error_is_what_theory_allows(method, dtype, bits):
    data = safetensors({"w": stored_as(dtype, matrix(512, 512, spread=0))})
    blob, (loss,) = kraft.compress_lossy(data, bits, method=method)
    assert 8 * len(blob) / 512**2 == pytest.approx(bits, rel=0.01)
    assert loss.bits == pytest.approx(bits, rel=0.005)
    exact = restored(kraft.compress(data), "w").astype(np.float64)
    error = restored(blob, "w") - exact
    assert loss.relative == pytest.approx(np.linalg.norm(error) / np.linalg.norm(exact), rel=1e-4)
    assert loss.largest == pytest.approx(np.abs(error).max())
    # No code beats 2**-bits on a Gaussian, and entropy-coded steps lose a quarter of a bit.
    assert 2**-bits < loss.relative < 2 ** -(bits - 0.37)


def test_small_rows_and_columns_keep_their_precision():
    values = matrix(256, 320, spread=1)
    error = restored(kraft.compress_lossy(safetensors({"w": values}), 4).blob, "w") - values
    for axis in 0, 1:
        assert (error.std(axis) / values.std(axis)).max() < 0.2


def test_norms_biases_integers_and_kept_tensors_stay_exact():
    exact = ["ln_1.weight", "a.q_norm.weight", "attn.bias", "LayerNorm.gamma", "embed.w", "x.3.w"]
    lossy = ["normal_proj.weight", "mlp.weight", "x.4.w"]
    entries = {name: matrix(64, 64, n) for n, name in enumerate(exact + lossy)}
    entries |= {"vector": VALUES.ravel(), "ids": ("I32", VALUES.shape, VALUES.tobytes())}
    data = safetensors(entries, {"format": "pt"})
    blob, losses = kraft.compress_lossy(data, 3, keep=["embed", "x.[23].*"])
    assert [loss.name for loss in losses] == lossy
    first, stop = (data.index(entries[name].tobytes()) for name in (lossy[0], "vector"))
    result = kraft.decompress(blob)
    assert (result[:first], result[stop:]) == (data[:first], data[stop:])


@pytest.mark.parametrize("options", [{"bits": 4}, {"bits": 4, "method": "kmeans"}, {"prune": 0.99}])
@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
def test_nan_and_infinity_survive(dtype, options):
    _, shape, stored = stored_as(dtype, VALUES)
    words = np.frombuffer(stored, "<u4" if dtype == "F32" else "<u2").copy()
    infinity = {"BF16": 0x7F80, "F16": 0x7C00, "F32": 0x7F800000}[dtype]
    strange = [infinity, infinity + 1, infinity | 1 << 8 * words.itemsize - 1, ~words.dtype.type(0)]
    words[[0, 77, 5000, -1]] = strange
    blob, (loss,) = kraft.compress_lossy(
        safetensors({"w": (dtype, shape, words.tobytes())}), **options
    )
    found = np.frombuffer(kraft.decompress(blob)[-words.nbytes :], words.dtype)
    assert found[[0, 77, 5000, -1]].tolist() == strange
    assert np.isfinite(restored(blob, "w")).sum() == len(words) - 4
    assert 0 < loss.relative < 1


@pytest.mark.parametrize("method", ["uniform", "kmeans"])
@pytest.mark.parametrize(
    "values",
    [VALUES * 0, VALUES * 1e-38, VALUES * 1e30, -abs(VALUES) - 1, np.sign(VALUES)]
    + [np.where(np.eye(256, 320), big, VALUES) for big in (6e4, 3e38)]
    + [VALUES * (np.arange(256) > 9)[:, None], np.full_like(VALUES, np.nan)],
)
def test_odd_weights_stay_within_the_budget(values, method):
    data = safetensors({"w": values.astype(np.float32)})
    blob, (loss,) = kraft.compress_lossy(data, 4, method=method)
    assert len(kraft.decompress(blob)) == len(data)
    assert loss.relative < 0.2
    assert loss.bits < 4.25 or not loss.largest


@pytest.mark.parametrize("options", [{}, {"bits": 3}, {"bits": 3, "method": "kmeans"}])
def test_pruning_zeroes_the_smallest_weights(options):
    found = restored(
        kraft.compress_lossy(safetensors({"w": VALUES}), prune=0.6, **options).blob, "w"
    )
    small = np.abs(VALUES) <= np.quantile(np.abs(VALUES), 0.6)
    assert not found[small].any()
    assert np.count_nonzero(found) > 0.38 * VALUES.size
    assert options or np.array_equal(found[~small], VALUES[~small])


def test_tied_weights_stay_tied_unless_one_is_kept(monkeypatch):
    monkeypatch.setattr(tensors, "_SLAB", 1 << 16)
    monkeypatch.setattr(cutter, "_TYPED_BLOCK", 1 << 16)
    data = safetensors({"first": VALUES, "kept": VALUES, "last": VALUES})
    blob = kraft.compress_lossy(data, 4, keep="kept").blob
    assert np.array_equal(restored(blob, "kept"), VALUES)
    assert np.array_equal(restored(blob, "first"), restored(blob, "last"))
    assert len(blob) < VALUES.size * (28 + 4) / 8


def _with_offsets(values):
    """As in an embedding, where a few columns are far from zero in every row."""
    return values + np.where(np.arange(values.shape[1]) % 8, 0, 0.5).astype(np.float32)


@pytest.mark.parametrize("method", ["uniform", "kmeans"])
def test_an_offset_in_a_column_does_not_coarsen_its_step(method):
    plain = matrix(512, 128, spread=0)
    errors = []
    for values in plain, _with_offsets(plain):
        blob, (loss,) = kraft.compress_lossy(safetensors({"w": values}), 4.5, method=method)
        assert loss.bits == pytest.approx(4.5, rel=0.005)
        errors.append((restored(blob, "w") - values)[:, ::8].std())
    assert errors[1] < 1.1 * errors[0]


@pytest.mark.parametrize("bits", [1, 4])
def test_no_weight_moves_by_more_than_its_own_size(bits):
    values = _with_offsets(VALUES) + 0.01
    values[:3] *= np.array([[0], [1e-3], [1e-9]], np.float32)
    found = restored(kraft.compress_lossy(safetensors({"w": values}), bits).blob, "w")
    assert (np.abs(found - values) <= 1.001 * np.abs(values)).all()


@pytest.mark.parametrize("header", [0, 200_000])
def test_embeddings_take_more_of_the_same_budget(small_blocks, header):
    entries = {"model.embed_tokens.weight": VALUES, "mlp.weight": matrix(1024, 320, 1)}
    _, (embedding, other) = kraft.compress_lossy(safetensors(entries, {"a": "b" * header}), 4)
    assert (embedding.bits, other.bits) == pytest.approx((4.8, 3.8), rel=0.005)


def test_layers_take_more_where_embeddings_are_most_of_the_model():
    entries = {"wte.weight": matrix(1024, 320, 1), "mlp.weight": VALUES}
    _, (embedding, other) = kraft.compress_lossy(safetensors(entries), 4)
    assert (embedding.bits, other.bits) == pytest.approx((3.8, 4.8), rel=0.005)


@pytest.mark.parametrize("options", [{"bits": 2}, {"bits": 8, "prune": 0.5}, {"bits": 12}])
@pytest.mark.parametrize(("dtype", "scale"), [("F32", 1e-9), ("F32", 1e-30), ("BF16", 1)])
def test_a_tensor_without_negative_values_keeps_its_relative_precision(dtype, scale, options):
    values = np.square(matrix(128, 256, spread=1)) * np.float32(scale)
    values[0], values[1, :3] = 0, (-0.0, 1e-42, 1e-36)
    data = safetensors({"exp_avg_sq": stored_as(dtype, values)})
    exact = restored(kraft.compress(data), "exp_avg_sq").astype(np.float64)
    blob, (loss,) = kraft.compress_lossy(data, **options)
    bound = 0.255 if options["bits"] < 8 else 0.06
    assert (np.abs(restored(blob, "exp_avg_sq") - exact) <= bound * exact).all()
    assert loss.bits < max(6, 1.01 * options["bits"]) or scale < 1e-20


def test_what_cannot_be_made_lossy_is_refused():
    for data in b"", b"text", saved(np.savez, w=VALUES), safetensors({"bias": VALUES}):
        with pytest.raises(kraft.LossyError, match="compress it exactly"):
            kraft.compress_lossy(data, 4)
    for options in {}, {"bits": 0}, {"bits": np.nan}, {"prune": 1}, {"bits": 4, "method": "other"}:
        with pytest.raises(ValueError):
            kraft.compress_lossy(safetensors({"w": VALUES}), **options)


def test_transformers_loads_the_restored_checkpoint(tmp_path):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 200}
    torch.manual_seed(0)
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=1, num_attention_heads=2, **sizes))
    model.save_pretrained(tmp_path)
    path = tmp_path / "model.safetensors"
    path.write_bytes(kraft.decompress(kraft.compress_lossy(path.read_bytes(), 6).blob))
    tokens = torch.arange(20)[None]
    before, after = model(tokens).logits, LlamaForCausalLM.from_pretrained(tmp_path)(tokens).logits
    assert 0 < (after - before).norm() / before.norm() < 0.1


def test_a_pattern_that_keeps_nothing_is_warned_of():
    with pytest.warns(UserWarning, match="keep='embde'"):
        kraft.compress_lossy(safetensors({"embed.w": VALUES}), 4, keep=["embde"])
