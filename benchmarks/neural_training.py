"""Learned models beside their peers, on data that training never saw. Everything is decoded again.

    python benchmarks/neural_training.py records FILE MODEL
    python benchmarks/neural_training.py images TRAINING.npy MODEL TESTS.npy [--sheet FILE.png]
    python benchmarks/neural_training.py shrinking FILE [--steps N]
    python benchmarks/neural_training.py scaling

MODEL is trained, for `--minutes`, unless it exists. A FILE has a record on each line: the first 80%
train, and each of the others is compressed alone. `shrinking` also takes a .npy file of images.
"""

import argparse
import dataclasses
import statistics
import time
from pathlib import Path

import numpy as np
from measuring import print_table

import kraft
from kraft.models.byte_transformer.stored import network_to_bytes


def read_samples(path):
    return np.load(path) if path.suffix == ".npy" else path.read_bytes().splitlines()


def split(path):
    samples = read_samples(path)
    return samples[: len(samples) * 4 // 5], samples[len(samples) * 4 // 5 :]


def coded_sizes(model, records):
    """Each record's size with its check, and kB/s each way on one thread."""
    model.compress_record(records[0])
    start = time.process_time()
    blobs = model.compress_records(records, threads=1)
    middle = time.process_time()
    assert model.decompress_records(blobs, threads=1) == records
    speeds = [
        sum(map(len, records)) / 1e3 / x for x in (middle - start, time.process_time() - middle)
    ]
    return [len(each) for each in blobs], "{:,.0f} / {:,.0f}".format(*speeds)


def given(options, *names):
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def trained(samples, options):
    if not options.model.exists():
        wall, cpu = time.perf_counter(), time.process_time()
        same = given(options, "minutes", "max_bytes", "threads", "device")
        model = kraft.train_neural(samples, notice=print, **same)
        print(f"{time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} s of CPU")
        print(model._model.network.architecture.shape, model.report, flush=True)
        model.save(options.model)
    return kraft.load_model(options.model)


def records(options):
    samples, tests = split(options.data)
    learned, rows = trained(samples, options), []
    everything = max(sum(len(each) + 16 for each in samples), 1 << 16)
    primed = kraft.train(samples, max_bytes=everything, threads=options.threads)
    for name, model in {"primed": primed, "learned": learned}.items():
        sizes, speeds = coded_sizes(model, tests)
        archive = kraft.compress(text := b"\n".join(tests), model=model, threads=options.threads)
        assert kraft.decompress(archive, model=model, threads=options.threads) == text
        stored = len(model.to_bytes())
        rows.append(
            [name, f"{statistics.mean(sizes):.2f}", f"{len(archive):,}", speeds, f"{stored:,}"]
        )
    print_table(["model", "bytes a record", "as one file", "kB/s", "model, bytes"], rows)


def image_peers():
    import imagecodecs
    from images import WEBP, with_jpeg_xl

    def webp_of_grey(pixels):
        return WEBP[0](np.dstack([pixels] * 3))

    return {
        "PNG": (lambda pixels: imagecodecs.png_encode(pixels, level=9), imagecodecs.png_decode),
        "WebP": (webp_of_grey, lambda blob: WEBP[1](blob)[..., 0]),
        "JPEG XL, effort 9": with_jpeg_xl(9),
    }


def draw_completions(model, images, path):
    """In rows: the upper halves, three completions of them, and the originals."""
    from PIL import Image

    halves = [each[: len(each) // 2] for each in images]
    rows = [[np.vstack([each, np.full_like(each, 128)]) for each in halves]]
    rows += [[model.sample(each, seed=seed) for each in halves] for seed in range(3)]
    sheet = np.block(
        [[np.pad(each, 1, constant_values=255) for each in row] for row in [*rows, images]]
    )
    Image.fromarray(sheet.repeat(2, 0).repeat(2, 1)).save(path, optimize=True)


def images(options):
    from images import measure

    model, tests = trained(np.load(options.data), options), np.load(options.tests)
    if options.sheet:
        draw_completions(model, tests[:14], options.sheet)
    own, speeds = coded_sizes(model, [each.tobytes() for each in tests])
    sizes = {f"kraft, at {speeds} kB/s": own}
    for name, peer in image_peers().items():
        sizes[name] = [measure(each, *peer)[0] for each in tests]
    rows = [
        [name, f"{np.mean(x):.1f}", f"{8 * sum(x) / tests.size:.3f}", f"{np.less(own, x).sum():,}"]
        for name, x in sizes.items()
    ]
    print_table(["each image alone", "bytes", "bits per pixel", "kraft is smaller on"], rows)


def shrinking(options):
    """Twin runs, of which one prunes. Bits are the network's own, on the samples held back."""
    samples, tests = split(options.data)
    tests, rows = [bytes(each) for each in tests[:500]], []
    same = given(options, "minutes", "max_bytes", "steps", "threads", "device")
    for name, keywords in {"unpruned": {"sparsity": 0}, "pruned": {}}.items():
        model = kraft.train_neural(samples, **same, **keywords)
        report, floats = model.report, 4 * model._model.network.architecture.parameters
        bits = (f"{each:.4f}" for each in (*report.candidate_bits, report.quantised_bits))
        sizes = floats, len(network_to_bytes(model._model.network)), len(model.to_bytes())
        record = statistics.mean(coded_sizes(model, tests)[0])
        rows.append([name, *bits, *(f"{each:,}" for each in sizes), f"{record:.2f}"])
    header = "bits, float", "bits, quantised", "float32", "stored network", "file", "unseen record"
    print_table(["", *header], rows)


def scaling(options):
    """The time for a gradient, with the default pattern and a longer horizon."""
    import torch

    from kraft.training.neural.corpus import Corpus
    from kraft.training.neural.design import design
    from kraft.training.neural.parameters import Folding
    from kraft.training.neural.transformer import logits, nats

    torch.set_num_threads(1)
    usual, device, total, rows = design(96, None), torch.device("cpu"), 8192, []
    shape = dataclasses.replace(usual.shape, trained_length=total)
    pattern = dataclasses.replace(usual.pattern, horizon=total // usual.pattern.block)
    architecture = dataclasses.replace(usual, shape=shape, pattern=pattern)
    for length in 128, 512, 2048, total:
        corpus, times = Corpus([bytes(length)] * (total // length), architecture), []
        folding = Folding(architecture, corpus.data, device)
        (batch,) = corpus.spread(total, total, device)
        parameters = {name: each.requires_grad_() for name, each in folding.initial(0).items()}
        for _ in range(3):
            start = time.process_time()
            nats(logits(architecture, folding(parameters), batch), batch).backward()
            times.append(time.process_time() - start)
        rows.append([f"{length:,}", f"{1e6 * min(times) / total:.0f}"])
    print_table(["bytes in a sequence", "µs a byte"], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    jobs = {job.__name__: job for job in (records, images, shrinking, scaling)}
    parser.add_argument("job", choices=jobs)
    for name in "data", "model", "tests":
        parser.add_argument(name, type=Path, nargs="?")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--steps", type=int, default=6000, help="of each run of `shrinking`")
    parser.add_argument("--max-bytes", type=int, help="of the samples, to prime the engine with")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--sheet", type=Path, help="where to draw completions of the first tests")
    options = parser.parse_args()
    jobs[options.job](options)


if __name__ == "__main__":
    main()
