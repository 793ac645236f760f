"""Archives cross between instruction sets, thread counts and devices."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from golden.reading import decodes_rightly
from language_models import (
    PROSE,
    SMOL_SHAPED,
    TINY,
    fingerprint,
    logits_of,
    seeded_model,
    seeded_weights,
    some_tokens,
)

import kraft
from kraft.api.models import open_model
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.torch_backend import products

SMOL = "HuggingFaceTB/SmolLM2-135M"
SENTENCES = PROSE[:212]
SPARSE = Pattern(4, 2, 1, 2, 8)

SETTINGS = [
    {"OMP_NUM_THREADS": "3", "ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"},
    {"OMP_NUM_THREADS": "1", "ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "AVX512_CORE"},
    {"OMP_NUM_THREADS": "1", "ONEDNN_DEFAULT_FPMATH_MODE": "BF16", "NUMBA_CPU_NAME": "generic"},
]
CROSSING = """
import sys, kraft
model = kraft.load_model(sys.argv[1], device="cpu")._model
size = int(sys.argv[2])
text = model.decode(memoryview(sys.stdin.buffer.read()), size).tobytes()
sys.stdout.buffer.write(model.encode(text, 1).payload + text)
"""
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def cross(source, text, settings, tmp_path):
    """Encode here. Another process quantises afresh, decodes, and encodes to the same bytes."""
    payload = open_model(source).encode(text, 1).payload
    kernels = tmp_path / "other/kernels"
    kernels.parent.mkdir()
    kernels.symlink_to(kraft.jit.cache.cache_folder() / "kernels")
    paths = {"PYTHONPATH": str(Path(kraft.__file__).parents[1]), "KRAFT_CACHE_DIR": kernels.parent}
    command = [sys.executable, "-c", CROSSING, source, str(len(text))]
    environment = os.environ | paths | settings | {"OMP_WAIT_POLICY": "passive"}
    result = subprocess.run(command, input=payload, env=environment, capture_output=True)
    assert result.stdout == payload + text, result.stderr.decode()


@pytest.fixture
def smol():
    try:
        return open_model(SMOL)
    except kraft.ModelError as error:
        if error.__cause__ is None or "CI" in os.environ:
            raise
        pytest.skip("the hub cannot be reached")


def test_an_old_archive_of_the_real_model_decodes(smol):
    assert decodes_rightly("language-smollm2.kft", smol)


@pytest.mark.parametrize("settings", SETTINGS)
def test_tiny_archives_cross_between_processors(reader, settings, tmp_path):
    cross(reader, PROSE, settings, tmp_path)


def test_real_archives_cross_between_processors(smol, tmp_path):
    cross(SMOL, SENTENCES, SETTINGS[0] | {"OMP_NUM_THREADS": "2"}, tmp_path)


def test_the_real_model_agrees_with_transformers_and_beats_the_mixing_engine(smol):
    from transformers import AutoModelForCausalLM

    tokens = torch.tensor([[0, *smol.vocabulary.tokenise(SENTENCES)]])
    with torch.no_grad():
        theirs = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)(tokens).logits
    ours = logits_of(smol.transformer, Pattern(32, 4, 0, 0, 4), tokens)
    assert (
        torch.nn.functional.kl_div(ours.log_softmax(-1), theirs.softmax(-1), reduction="sum")
        < 0.02 * tokens.numel()
    )
    assert fingerprint(ours.numpy().tobytes()) == "65fe29858daa0086"
    assert len(kraft.compress(PROSE, model=smol)) < 0.6 * len(kraft.compress(PROSE))


def test_a_device_that_differs_from_the_cpu_is_not_used(monkeypatch):
    """PyTorch takes "cpu:0" for a device of its own, so it can stand for a GPU."""
    assert seeded_model(device="cpu:0").transformer.device.index == 0

    def slightly_off(device):
        return lambda left, right: products.in_floats(left, right) + (device.index == 0)

    monkeypatch.setattr(
        "kraft.models.transformer.torch_backend.forward.fastest_product", slightly_off
    )
    with pytest.warns(RuntimeWarning, match="in place of cpu:0: its arithmetic is not exact"):
        assert seeded_model(device="cpu:0").transformer.device.index is None


@needs_cuda
@pytest.mark.parametrize(
    "config", [TINY, TINY | {"vocab_size": 283, "model_type": "qwen2"}, SMOL_SHAPED]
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
        assert torch.equal(logits_of(cuda.transformer, SPARSE, tokens, at_once), expected)
    for writer, reader in (cpu, cuda), (cuda, cpu):
        payload = writer.encode(PROSE, 1).payload
        assert reader.decode(memoryview(payload), len(PROSE)).tobytes() == PROSE
    long, wide = (
        some_tokens(2, 700, config["vocab_size"]),
        Pattern(32, 13, 1, 2, 18).within(weights.shape.trained_length),
    )
    assert torch.equal(*(logits_of(each.transformer, wide, long) for each in (cpu, cuda)))
    cuda.transformer.product = products.in_floats
    assert torch.equal(logits_of(cuda.transformer, SPARSE, tokens), expected)
