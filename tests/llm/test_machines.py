"""Archives cross between instruction sets, thread counts and devices."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from golden.reading import decodes_rightly
from language_models import (
    GPT2,
    PROSE,
    QWEN3,
    SMOL_SHAPED,
    TINY,
    divergence,
    fingerprint,
    logits_of,
    save_checkpoint,
    seeded_model,
    seeded_weights,
    some_tokens,
)

import kraft
from kraft.api.models import open_model
from kraft.models.transformer import devices
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.torch_backend import products

SMOL = "HuggingFaceTB/SmolLM2-135M"
SENTENCES = PROSE[:212]
SPARSE = Pattern(4, 2, 1, 2, 8)

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+ssse3,+avx2,+fma"}
PLAIN = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
SETTINGS = [AVX2, PLAIN] if platform.machine() == "x86_64" else [PLAIN]
CROSSING = """
import sys, kraft
sys.modules["torch"] = None
model = kraft.load_model(sys.argv[1])._model
size = int(sys.argv[2])
text = model.decode(memoryview(sys.stdin.buffer.read()), size).tobytes()
sys.stdout.buffer.write(model.encode(text, 9).payload + text)
"""
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def cross(source, text, settings, tmp_path):
    """Encode here. A process without PyTorch quantises afresh, decodes, and encodes the same."""
    payload = open_model(source).encode(text, 9).payload
    kernels = tmp_path / "other/kernels"
    kernels.parent.mkdir()
    kernels.symlink_to(kraft.jit.cache.cache_folder() / "kernels")
    paths = {"PYTHONPATH": str(Path(kraft.__file__).parents[1]), "KRAFT_CACHE_DIR": kernels.parent}
    command = [sys.executable, "-c", CROSSING, source, str(len(text))]
    environment = os.environ | paths | settings
    result = subprocess.run(command, input=payload, env=environment, capture_output=True)
    assert result.stdout == payload + text, result.stderr.decode()


def published(name):
    try:
        return open_model(name)
    except kraft.ModelError as error:
        if error.__cause__ is None or "CI" in os.environ:
            raise
        pytest.skip("the hub cannot be reached")


@pytest.fixture
def smol():
    return published(SMOL)


def test_an_old_archive_of_the_real_model_decodes(smol):
    assert decodes_rightly("language-smollm2.kft", smol)


@pytest.mark.parametrize("settings", SETTINGS)
def test_tiny_archives_cross_between_processors(reader, settings, tmp_path):
    cross(reader, PROSE, settings, tmp_path)


@pytest.mark.parametrize("config", [QWEN3, GPT2])
def test_padded_models_stay_in_their_arrays_on_a_plain_processor(config, tmp_path):
    cross(save_checkpoint(tmp_path / "model", config), PROSE, PLAIN, tmp_path)


def test_real_archives_cross_between_processors(smol, tmp_path):
    cross(SMOL, SENTENCES, SETTINGS[0], tmp_path)


@pytest.mark.parametrize(
    ("name", "most_nats", "share", "expected"),
    [
        (SMOL, 0.02, 0.6, "65fe29858daa0086"),
        ("openai-community/gpt2", 0.004, 0.65, "2b17a686230af7b6"),
    ],
)
def test_real_models_agree_with_transformers_and_beat_the_mixing_engine(
    name, most_nats, share, expected
):
    from transformers import AutoModelForCausalLM

    model = published(name)
    tokens = np.array([[model.vocabulary.start, *model.vocabulary.tokenise(SENTENCES)]])
    with torch.no_grad():
        theirs = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)(
            torch.tensor(tokens)
        )
    ours = logits_of(model.transformer, Pattern(32, 4, 0, 0, 4), tokens)
    assert divergence(ours, theirs.logits) < most_nats
    assert fingerprint(ours.tobytes()) == expected
    assert len(kraft.compress(PROSE, model=model)) < share * len(kraft.compress(PROSE))


def test_pytorch_is_asked_for_a_gpu_only_where_there_is_a_driver(monkeypatch, tmp_path):
    monkeypatch.delenv("KRAFT_DEVICE")
    monkeypatch.setattr(devices, "_cuda_devices", lambda: 1)
    monkeypatch.setattr(devices, "_GPU_DRIVERS", [driver := tmp_path / "nvidiactl"])
    assert devices.chosen_device(None) == "cpu"
    driver.touch()
    assert devices.chosen_device(None) == "cuda"


def test_a_device_that_differs_from_the_cpu_is_not_used(monkeypatch):
    """PyTorch takes "cpu:0" for a device of its own, so it can stand for a GPU."""
    assert seeded_model(device="cpu:0").transformer.device.index == 0

    def slightly_off(device):
        return lambda left, right: products.in_floats(left, right) + 1

    monkeypatch.setattr(
        "kraft.models.transformer.torch_backend.forward.fastest_product", slightly_off
    )
    with pytest.warns(RuntimeWarning, match="in place of cpu:0: its arithmetic is not exact"):
        assert seeded_model(device="cpu:0").transformer.device == "cpu"


@needs_cuda
@pytest.mark.parametrize(
    "config",
    [
        TINY,
        TINY | {"vocab_size": 283, "model_type": "qwen2"},
        QWEN3,
        GPT2 | {"n_positions": 700},
        SMOL_SHAPED,
    ],
)
def test_logits_and_archives_cross_between_cpu_and_cuda(config, monkeypatch):
    weights = seeded_weights(config)
    cpu, cuda = (seeded_model(config, device, weights) for device in ("cpu", "cuda"))
    assert cuda.transformer.device.type == "cuda"
    assert cuda.transformer.product is not products.in_floats
    tokens = some_tokens(3, 60, config["vocab_size"])
    expected = logits_of(cpu.transformer, SPARSE, tokens)
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    for at_once in 1, 60:
        assert np.array_equal(logits_of(cuda.transformer, SPARSE, tokens, at_once), expected)
    for writer, reader in (cpu, cuda), (cuda, cpu):
        payload = writer.encode(PROSE, 1).payload
        assert reader.decode(memoryview(payload), len(PROSE)).tobytes() == PROSE
    long, wide = (
        some_tokens(2, 700, config["vocab_size"]),
        Pattern(32, 13, 1, 2, 18).within(weights.shape.trained_length),
    )
    assert np.array_equal(*(logits_of(each.transformer, wide, long) for each in (cpu, cuda)))
    cuda.transformer.product = products.in_floats
    assert np.array_equal(logits_of(cuda.transformer, SPARSE, tokens), expected)
