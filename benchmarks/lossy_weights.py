"""Lossy weights beside GGUF's Q4_0, on every matrix of two language models, embeddings included.

    pip install ".[bench]" torch transformers
    python benchmarks/lossy_weights.py TEXT [METHOD:BITS ...]

The measure is the mean KL divergence, in nats, from the original's predictions on the first 4,096
tokens of the text, in float32 and in windows of 1,024. No method sees the text.
"""

import sys
import time
from pathlib import Path

import gguf
import torch
from checkpoints import TUNED, path_of
from safetensors.torch import load
from transformers import AutoModelForCausalLM, AutoTokenizer

import kraft

MODELS = TUNED, "distilbert/distilgpt2"
TOKENS, WINDOW = 4096, 1024


def predictions(model, tokens):
    return [model(window[None]).logits[0].log_softmax(-1) for window in tokens.split(WINDOW)]


def with_q4_0(data):
    kind, weights = gguf.GGMLQuantizationType.Q4_0, load(data)
    for name in [name for name in weights if weights[name].ndim == 2]:
        blocks = gguf.quantize(weights[name].float().numpy(), kind)
        weights[name] = torch.from_numpy(gguf.dequantize(blocks, kind))
    return weights, "4.500 bits"


def with_kraft(data, method, bits):
    start = time.thread_time()
    blob, losses = kraft.compress_lossy(data, bits, method=method, threads=1)
    seconds, weights = time.thread_time() - start, sum(loss.weights for loss in losses)
    spent = 8 * sum(loss.stored_bytes for loss in losses) / weights
    return load(
        kraft.decompress(blob)
    ), f"{spent:.3f} bits, {weights / seconds / 1e6:.0f}M weights/s"


@torch.no_grad()
def measure(name, words, settings):
    data = path_of(name).read_bytes()
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = AutoTokenizer.from_pretrained(name)(words, return_tensors="pt").input_ids[0, :TOKENS]
    original = predictions(model, tokens)
    kraft.compress_lossy(data, 4, keep=["mlp", "attn"])  # loads the kernels
    print(name)
    for setting in settings:
        method, _, bits = setting.partition(":")
        weights, note = with_kraft(data, method, float(bits)) if bits else with_q4_0(data)
        assert model.load_state_dict(weights, strict=False).missing_keys == ["lm_head.weight"]
        pairs = zip(original, predictions(model, tokens), strict=True)
        divergence = sum(float((p.exp() * (p - q)).sum()) for p, q in pairs) / len(tokens)
        print(f"  {method:8} KL {divergence:.4f} at {note}", flush=True)


def main(text, *settings):
    torch.set_num_threads(1)
    words = Path(text).read_text(encoding="utf-8")[: 10 * TOKENS]
    for name in MODELS:
        measure(name, words, settings or ["Q4_0", "uniform:4.5", "uniform:3.5", "kmeans:4.5"])


if __name__ == "__main__":
    main(*sys.argv[1:])
