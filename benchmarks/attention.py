"""What the window, the global block and the random blocks of BigBird attention each buy.

    python benchmarks/attention.py MODEL FILE... [--tokens 1536]

From the middle of each file, so many tokens are one stream. Bits are the transformer's own, without
the adaptive model, so they are code lengths and not the sizes of archives.
"""

import argparse
import math
from pathlib import Path

import torch

from kraft.api.models import open_model
from kraft.models.llm.flow import flow
from kraft.models.transformer.pattern import Pattern
from kraft.models.transformer.torch_backend.forward import Streams

BLOCK = 32
WINDOW_GLOBAL_RANDOM = [(9, 0, 0), (9, 1, 0), (9, 1, 2), (11, 1, 0), (1, 1, 10)]


def bits(model, pattern, tokens):
    inputs = torch.nn.functional.pad(tokens[:, :-1], (1, 0), value=model.vocabulary.start)
    streams, nats = Streams(model.transformer, pattern, *tokens.shape), 0.0
    for read, predicted in zip(inputs.split(BLOCK, 1), tokens.split(BLOCK, 1), strict=True):
        logits = model.transformer.logits(streams.advance(read)).cpu()
        nats += torch.nn.functional.cross_entropy(logits.mT, predicted, reduction="sum").item()
    return nats / math.log(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--tokens", type=int, default=1536)
    arguments = parser.parse_args()
    model, rows = open_model(arguments.model), []
    for file in arguments.files:
        text = flow(file.read_bytes()).text
        sample = text[len(text) // 2 :][: 16 * arguments.tokens]
        rows.append(model.vocabulary.tokenise(sample)[: arguments.tokens].tolist())
    size = sum(len(model.vocabulary.detokenise(row)) for row in rows)
    tokens = torch.tensor(rows).clamp(max=model.vocabulary.size - 1)
    horizon = -(-arguments.tokens // BLOCK)
    print("| window | global | random | visible tokens | bits per byte |\n|---|---|---|---|---|")
    for counts in [*WINDOW_GLOBAL_RANDOM, (horizon, 0, 0)]:
        rate = bits(model, Pattern(BLOCK, *counts, horizon), tokens) / size
        print(
            "| {} | {} | {} | {} | {:.3f} |".format(*counts, sum(counts) * BLOCK, rate), flush=True
        )


if __name__ == "__main__":
    main()
