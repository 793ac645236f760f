"""Join a network and a primed engine into a model."""

from collections.abc import Sequence

import numpy as np

from kraft.jit import Array
from kraft.models.byte_transformer.blend import WEIGHT_UNIT, Blend, Rates
from kraft.models.byte_transformer.network import Network
from kraft.models.byte_transformer.predictor import Learned
from kraft.models.byte_transformer.stored import blend_to_bytes, network_to_bytes
from kraft.models.kmodel import Trained
from kraft.models.piece import Progress, no_progress
from kraft.models.primed import file
from kraft.models.primed.primed import Primed
from kraft.training.model import Model, Report

_FITTING = Rates(rate=0, boost=800, settling=100)


class _Fitting(Learned):
    """Its blender is never set back."""

    def new_blender(self) -> Array:
        self.blender["lead"] = 0
        return self.blender


def fit_blend(
    network: Network, primed: Primed, held_back: Sequence[bytes], progress: Progress = no_progress
) -> Blend:
    """The blend that suits samples which neither `network` nor `primed` has seen."""
    learned = _Fitting(primed, network, Blend(Blend.even().weights, _FITTING))
    for sample in held_back:
        learned.bits(sample)
        progress(len(sample))
    weights = np.clip(np.rint(learned.blender["weights"] / WEIGHT_UNIT), -127, 127)
    return Blend(weights.astype(np.int8).reshape(-1, 16))


def build_model(
    network: Network, blend: Blend, primed: Primed, body: bytes, report: Report | None = None
) -> Model:
    """`primed` and `body` come from `Primed.prime`."""
    stored = file.seal(file.LEARNED, network_to_bytes(network) + blend_to_bytes(blend) + body)
    return Model(Trained(stored, Learned(primed, network, blend)), report)
