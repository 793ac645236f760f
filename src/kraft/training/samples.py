"""Take a bounded, fair share of any number of samples, and lay them out for priming."""

import heapq
import random
import statistics
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kraft.errors import TrainingError
from kraft.models.primed.workspace import MAX_BYTES, Framing, split_line_end

MIN_SAMPLES = 10
MAX_SAMPLE_BYTES = 1 << 17
"""Only the start of a longer sample is used, since a model helps most with the start."""

_LEAST_WEIGHT = 16
"""Even an empty sample takes memory."""
_NEWLINE = ord("\n")


def _start_of(sample: Any, length: int) -> bytes:
    try:
        view = memoryview(sample[:length].encode() if isinstance(sample, str) else sample)
    except TypeError:
        raise TypeError(
            f"a sample is bytes or str, not {type(sample).__name__}; give its content"
        ) from None
    # Only a contiguous view can be cut without copying all of it.
    whole = view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes()
    return bytes(whole[:length])


def in_parts(samples: Iterable[Any]) -> Iterator[Any]:
    """The samples, with each long one cut into parts, so that all of it is learned from."""
    for sample in samples:
        sliceable = isinstance(sample, bytes | bytearray | memoryview | np.ndarray | str)
        if sliceable and len(sample) > MAX_BYTES:
            yield from (sample[at : at + MAX_BYTES] for at in range(0, len(sample), MAX_BYTES))
        else:
            yield sample


def collect(
    samples: Iterable[Any],
    max_bytes: int,
    rng: random.Random,
    longest: int = MAX_SAMPLE_BYTES,
    least: int = MIN_SAMPLES,
) -> tuple[list[bytes], int]:
    """A random share of about `max_bytes` at most, in its first order, and the count of all.

    This is reservoir sampling: each sample draws a priority, and the lowest are dropped.
    """
    if isinstance(samples, bytes | bytearray | memoryview | str):
        raise TypeError("samples is a list of records, not one string; try data.splitlines()")
    kept: list[tuple[float, int, bytes]] = []
    weight, threshold, count = 0, 0.0, 0
    longest = min(longest, max_bytes // (2 * MIN_SAMPLES))
    for count, sample in enumerate(samples, 1):
        if (priority := rng.random()) < threshold:
            continue
        start = _start_of(sample, longest)
        heapq.heappush(kept, (priority, count, start))
        weight += max(len(start) + 1, _LEAST_WEIGHT)
        while weight > max_bytes:
            threshold, _, dropped = heapq.heappop(kept)
            weight -= max(len(dropped) + 1, _LEAST_WEIGHT)
    if count < least:
        raise TrainingError(
            f"training needs at least {least} samples and got {count}; give more, "
            "or make each line a sample (--lines, or data.splitlines())"
        )
    return [sample for _, _, sample in sorted(kept, key=lambda each: each[1])], count


def choose_framing(samples: list[bytes]) -> Framing:
    """End records with a newline if they hold few, and otherwise with their rarest byte."""
    bodies, line_ends = zip(*map(split_line_end, samples), strict=True)
    counts = np.bincount(np.frombuffer(b"".join(bodies), np.uint8), minlength=256)
    terminator = _NEWLINE if counts[_NEWLINE] * 20 < len(samples) else int(np.argmin(counts))
    end_probability = 65536 * len(samples) // (len(samples) + int(counts[terminator]))
    # The cap keeps a stray terminator inside a record to 8 bits.
    end_probability = min(max(end_probability, 1), 65536 - 256)
    return Framing(terminator, end_probability, statistics.mode(line_ends))


def priming_text(samples: list[bytes], framing: Framing, shuffle: float, seed: int) -> bytes:
    """The samples, each ended, after moving each by up to `shuffle` times their number.

    In their first order, samples teach the engine to trust the record before, which it will not
    have. Shuffled in full, they no longer leave it with the latest ones freshest.
    """
    rng, terminator = random.Random(seed), bytes([framing.terminator])
    places = [index / len(samples) + shuffle * rng.random() for index in range(len(samples))]
    order = sorted(range(len(samples)), key=places.__getitem__)
    return b"".join(split_line_end(samples[index])[0] + terminator for index in order)
