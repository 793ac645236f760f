"""Compress files with a language model, beside xz -9e and kraft without a model.

    python benchmarks/language_model.py MODEL FILE... [--levels 1 6 9] [--threads N]
    python benchmarks/language_model.py MODEL FILE --steps 12

Every archive is decoded and compared. With --steps, nothing is written: the speeds come from so
many passes of the coder with the attention's memory full, which is the slowest part of a run. MODEL
may be "seeded", for arbitrary weights in SmolLM2-135M's shape, which are as fast as the real ones.
"""

import argparse
import itertools
import lzma
import resource
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from measuring import timed

import kraft
from kraft.api.models import open_model
from kraft.models.llm import walk as walks
from kraft.models.llm.flow import flow
from kraft.models.llm.walk import plan_for
from kraft.models.transformer.torch_backend.forward import Streams

WARM_UP_STEPS = 2


def load(name, device):
    if name != "seeded":
        return open_model(name, device=device)
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    from language_models import SMOL_SHAPED, seeded_model

    return seeded_model(SMOL_SHAPED, device or "cpu")


def whole_file(model, data, level, threads):
    blob, compressing = timed(kraft.compress, data, level, model=model, threads=threads)
    restored, decompressing = timed(kraft.decompress, blob, model=model, threads=threads)
    assert restored == data
    speeds = [f"{len(data) / 1e3 / seconds:.2f} kB/s" for seconds in (compressing, decompressing)]
    return f"{len(blob)} bytes", f"{8 * len(blob) / len(data):.3f} bits per byte", *speeds


def full_streams(model, pattern, count, length):
    """Streams that skip ahead to where every slot is in use. What the slots hold takes no time."""
    streams = Streams(model, pattern, count, length + pattern.slots * pattern.block)
    with torch.inference_mode():
        for index in range(pattern.slots - 1):
            streams._open_block(index)
    streams.position = (pattern.slots - 1) * pattern.block
    return streams


def some_steps(model, data, level, threads, steps):
    tokens = model.vocabulary.tokenise(flow(data).text)
    plan, speeds = plan_for(level, len(tokens), model.transformer.shape), []
    noise = np.random.default_rng(0).integers(0, 256, 4 * len(tokens), np.uint8)
    for known in tokens, None:
        walk = walks.Walk(model.transformer, model.vocabulary, plan, noise.copy(), known)
        count = WARM_UP_STEPS + (steps if known is None else max(steps // 4, 1))
        with mock.patch.object(walks, "Streams", full_streams), walk.run(threads) as passes:
            marks = [(done, time.perf_counter()) for done, _ in itertools.islice(passes, count)]
        rate = np.median([(b - a) / (u - t) for (a, t), (b, u) in itertools.pairwise(marks[1:])])
        speeds.append(f"{rate:.0f} tokens/s, {rate * len(data) / len(tokens) / 1e3:.2f} kB/s")
    return f"{plan.streams} streams", *speeds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--levels", type=int, nargs="+", default=[6])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--device")
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    model, seconds = timed(load, arguments.model, arguments.device)
    print(f"{model} was ready in {seconds:.1f} s, with {model.transformer.product.__name__}")
    for file in arguments.files:
        data = file.read_bytes()
        if not arguments.steps:
            xz = lzma.compress(data, preset=9 | lzma.PRESET_EXTREME)
            print(
                f"{file.name}: {len(data)} bytes, xz {len(xz)}, kraft {len(kraft.compress(data))}"
            )
        for level in arguments.levels:
            job = model, data, level, arguments.threads
            cells = some_steps(*job, arguments.steps) if arguments.steps else whole_file(*job)
            print(f"{file.name} -{level}", *cells, sep=" | ", flush=True)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")


if __name__ == "__main__":
    main()
