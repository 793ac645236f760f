"""Join a trained network to a primed engine, and measure the pair on samples new to both."""

import random
import statistics
from dataclasses import dataclass

from kraft.models.byte_transformer.blend import Blend
from kraft.models.byte_transformer.network import Network
from kraft.models.primed.primed import Primed
from kraft.models.primed.records import CHECK_BYTES
from kraft.training.neural.building import build_model, fit_blend
from kraft.training.neural.dataset import Dataset
from kraft.training.neural.settings import Settings
from kraft.training.samples import collect
from kraft.training.search import Outcome
from kraft.training.train import Primer

_PRIMING_PIXELS = 1 << 14
"""The engine adds little to a network's view of an image, and its samples enlarge the file."""
_MEASURED_EVERY = 4


@dataclass(frozen=True)
class Assembly:
    blend: Blend
    primed: Primed
    body: bytes
    outcome: Outcome
    raw_size: float
    blended_size: float
    primed_size: float


def assemble(
    network: Network, dataset: Dataset, settings: Settings, seconds: float, threads: int
) -> Assembly:
    """`seconds` is for the search of the engine's recipe."""

    def priming(samples: list[bytes]) -> list[bytes]:
        most = _PRIMING_PIXELS if dataset.image else settings.max_bytes
        return collect(samples, most, random.Random(settings.seed), least=0)[0]

    earlier, held_back = priming(dataset.training), dataset.held_back
    primer = Primer(earlier, dataset.framing, seconds, settings.seed, threads)
    primed, body = primer.prime(earlier)
    blend = fit_blend(network, primed, [x for n, x in enumerate(held_back) if n % _MEASURED_EVERY])
    unseen = held_back[::_MEASURED_EVERY]
    model = build_model(network, blend, primed, body)
    coded = unseen, model.compress_records(unseen, threads=threads), map(primed.encode, unseen)
    raw, blended, alone = (statistics.fmean(map(len, each)) for each in coded)
    final = primer.prime(priming(dataset.training + held_back))
    return Assembly(blend, *final, primer.outcome, raw, blended, alone + CHECK_BYTES)
