"""Join a network and a primed engine into a model, and measure it on samples new to both."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kraft.jit import Array
from kraft.models.byte_transformer.blend import WEIGHT_UNIT, Blend, Rates
from kraft.models.byte_transformer.network import Network
from kraft.models.byte_transformer.predictor import Blended
from kraft.models.byte_transformer.stored import blend_to_bytes, network_to_bytes
from kraft.models.kmodel import KModel
from kraft.models.piece import Progress, no_progress
from kraft.models.primed import file
from kraft.models.primed.primed import Primed
from kraft.models.primed.records import CHECK_BYTES
from kraft.training.model import Model, Report
from kraft.training.neural.dataset import Dataset
from kraft.training.neural.settings import Settings
from kraft.training.samples import collect
from kraft.training.search import Outcome
from kraft.training.train import Primer

_FITTING = Rates(rate=0, boost=800, damping=100)

_PRIMING_PIXELS = 1 << 14
"""The engine adds little to a network's view of an image, and its samples enlarge the file."""
_MEASURED_EVERY = 4


class _Fitting(Blended):
    """Its blender is never set back."""

    def new_blender(self) -> Array:
        self.blender["lead"] = 0
        return self.blender


def fit_blend(
    network: Network, primed: Primed, held_back: Sequence[bytes], progress: Progress = no_progress
) -> Blend:
    """The blend that suits samples which neither `network` nor `primed` has seen."""
    blended = _Fitting(primed, network, Blend(Blend.even().weights, _FITTING))
    for sample in held_back:
        blended.bits(sample)
        progress(len(sample))
    weights = np.clip(np.rint(blended.blender["weights"] / WEIGHT_UNIT), -127, 127)
    return Blend(weights.astype(np.int8).reshape(-1, 16))


def build_model(
    network: Network, blend: Blend, primed: Primed, body: bytes, report: Report | None = None
) -> Model:
    """`primed` and `body` come from `Primed.prime`."""
    stored = file.seal(
        file.BYTE_TRANSFORMER, network_to_bytes(network) + blend_to_bytes(blend) + body
    )
    return Model(KModel(stored, Blended(primed, network, blend)), report)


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
