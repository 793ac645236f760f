"""What textbook codes make of the same bytes. The slower the code, the smaller its sample."""

import numpy as np

from kraft import info, universal
from kraft.encoder.choice import count_bytes
from kraft.explanation.findings import Baseline
from kraft.models.piece import Bytes
from kraft.universal.alphabets import naming_bits

CHAIN_BYTES, TREE_BYTES = 1 << 21, 1 << 18
_CHAIN_MEMORY, _TREE_MEMORY = 100, 2400  # for each byte, at worst
_HIGHEST_ORDER = 4
_STRETCHES = 8


def _sample(data: Bytes, size: int) -> Bytes:
    """`data`, or stretches from across it that add up to `size`."""
    if len(data) <= size:
        return data
    length = size // _STRETCHES
    starts = [(len(data) - length) * each // (_STRETCHES - 1) for each in range(_STRETCHES)]
    return np.concatenate([data[start : start + length] for start in starts])


def baselines(data: Bytes, memory: int) -> list[Baseline]:
    """The samples are small enough for the codes to take half of `memory` at most."""
    if not len(data):
        return []
    size, counts = len(data), count_bytes(data)
    entropy, letters = float(info.entropy(counts)), int(np.count_nonzero(counts))
    found = [Baseline("entropy of single bytes", size, 0.0, size * entropy)]
    complexity = universal.nml_complexity(256, size)
    found.append(Baseline("normalised maximum likelihood", size, complexity, size * entropy))
    if letters < 256:
        complexity = naming_bits(256, letters) + universal.nml_complexity(letters, size)
        found.append(Baseline("NML of the bytes that occur", size, complexity, size * entropy))
    sample = _sample(data, min(CHAIN_BYTES, memory // 2 // _CHAIN_MEMORY))
    ranking = universal.select_markov_order(sample.tobytes(), _HIGHEST_ORDER)
    for row in sorted(ranking, key=lambda row: row.choice):
        name = f"Markov order {row.choice}" + " (the best order)" * (row is ranking.best)
        found.append(Baseline(name, len(sample), row.model_bits, row.data_bits))
    sample = _sample(data, min(TREE_BYTES, memory // 2 // _TREE_MEMORY))
    split = universal.ContextTreeWeighting.for_bytes().split(sample)
    return [*found, Baseline("context-tree weighting", len(sample), *split)]
