"""What the window, the global block and the random blocks of BigBird attention each buy.

    python benchmarks/attention.py MODEL FILE... [--tokens 1536]

From the middle of each file, so many tokens are one stream. Bits are the transformer's own, without
the adaptive model, so they are code lengths and not the sizes of archives.
"""

import argparse
import math
from pathlib import Path

import numpy as np

from kraft.api.models import open_model
from kraft.models.llm.flow import flow
from kraft.models.transformer.pattern import Pattern
from kraft.support.workers import usable_cores

BLOCK = 32
WINDOW_GLOBAL_RANDOM = [(9, 0, 0), (9, 1, 0), (9, 1, 2), (11, 1, 0), (1, 1, 10)]


def bits(model, pattern, tokens):
    inputs = np.pad(tokens[:, :-1], [(0, 0), (1, 0)], constant_values=model.vocabulary.start)
    streams, nats = model.transformer.streams(pattern, *tokens.shape, usable_cores()), 0.0
    for first in range(0, tokens.shape[1], BLOCK):
        read, predicted = (each[:, first : first + BLOCK] for each in (inputs, tokens))
        logits = streams.logits(streams.advance(read).reshape(read.size, -1))
        logits -= logits.max(1, keepdims=True)
        nats += (np.log(np.exp(logits).sum(1)) - logits[range(read.size), predicted.ravel()]).sum()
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
    tokens = np.minimum(rows, model.vocabulary.size - 1)
    horizon = -(-arguments.tokens // BLOCK)
    print("| window | global | random | visible tokens | bits per byte |\n|---|---|---|---|---|")
    for counts in [*WINDOW_GLOBAL_RANDOM, (horizon, 0, 0)]:
        rate = bits(model, Pattern(BLOCK, *counts, horizon), tokens) / size
        print(
            "| {} | {} | {} | {} | {:.3f} |".format(*counts, sum(counts) * BLOCK, rate), flush=True
        )


if __name__ == "__main__":
    main()
