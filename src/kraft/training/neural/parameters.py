"""The numbers that gradients change, and how they fold into the network's plain matrices.

Near values of a pixel mean nearly the same. So for images, the rows of the embedding and of the
output are sums of a few cosines of the value, and what one value teaches, its neighbours learn too.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kraft.models.byte_transformer.network import SYMBOLS, Architecture
from kraft.models.piece import Bytes
from kraft.training.neural.transformer import Matrices

Parameters = dict[str, Tensor]

LAYER_PARTS = "heads", "merge", "up", "down"
"""Each is (layers, inputs, outputs), so that one operation updates all layers."""

_INPUT_WAVES, _OUTPUT_WAVES = 16, 64
_INPUT_FADE, _OUTPUT_FADE = 4, 8
"""The speed at which a wave has half of the full strength."""
_EMBEDDING_SCALE = 0.3
_COUNTED_BYTES = 1 << 22


def _cosines(widths: Tensor, count: int, fade: float = _INPUT_FADE) -> Tensor:
    """(values, count): ever faster and fainter waves, over values that take up these widths.

    Each has a mean of zero. What all values share predicts nothing, yet would cost bits to store.
    """
    middles, speeds = (widths.cumsum(0) - widths / 2) / widths.sum(), 1 + torch.arange(count)
    waves = torch.cos(math.pi * middles[:, None] * speeds) / (1 + speeds / fade)
    return waves - waves.mean(0)


class Folding:
    """Makes parameters for an architecture, and matrices from them."""

    def __init__(self, architecture: Architecture, data: Bytes, device: torch.device) -> None:
        self.architecture, self.device = architecture, device
        self._inputs: list[Tensor] = []
        if not architecture.image:
            return
        # A common value, such as a background's, takes up more room and so stands apart.
        counts = np.bincount(data[:: 1 + len(data) // _COUNTED_BYTES], minlength=SYMBOLS)
        widths = torch.from_numpy(np.sqrt(counts + counts.mean() / 16)).float()
        self._output = _cosines(widths, _OUTPUT_WAVES, _OUTPUT_FADE).t().to(device)
        # The last column is for a pixel outside the image, and for a coordinate it is a bias.
        pixel = torch.block_diag(_cosines(widths, _INPUT_WAVES), torch.full((1, 1), 0.5))
        for tap in architecture.taps:
            place = functional.pad(_cosines(torch.ones(tap.rows), _INPUT_WAVES), (0, 1), value=1)
            self._inputs.append((pixel if tap.offsets else place).to(device))

    def initial(self, seed: int) -> Parameters:
        """Every layer starts by adding nothing, and the output by preferring nothing."""
        architecture, generator = self.architecture, torch.Generator().manual_seed(seed)
        layers, width = architecture.shape.layers, architecture.shape.width
        sizes: dict[str, tuple[int, ...]] = {
            part: (layers, *architecture.matrices[f"0.{part}"]) for part in LAYER_PARTS
        }
        sizes["embedding"] = (architecture.embedding_rows, width)
        sizes["output"] = (width, SYMBOLS)
        if self._inputs:
            sizes["embedding"] = (len(self._inputs), _INPUT_WAVES + 1, width)
            sizes["output"] = (width, _OUTPUT_WAVES)
        scales = {"embedding": _EMBEDDING_SCALE, "heads": width**-0.5, "up": width**-0.5}
        return {
            name: (torch.randn(size, generator=generator) * scales.get(name, 0)).to(self.device)
            for name, size in sizes.items()
        }

    def __call__(self, parameters: Parameters) -> Matrices:
        embedding, output = parameters["embedding"], parameters["output"]
        if self._inputs:
            embedding = torch.cat([*map(torch.mm, self._inputs, embedding)])
            output = output @ self._output
        layers = {
            f"{layer}.{part}": matrix
            for part in LAYER_PARTS
            for layer, matrix in enumerate(parameters[part])
        }
        return {"embedding": embedding.t(), **layers, "output": output}
