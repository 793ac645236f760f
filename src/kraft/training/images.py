"""Images as samples: all 8-bit and of one shape, from picture files or from `.npy` arrays."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kraft.errors import TrainingError
from kraft.models.byte_transformer.network import MAX_IMAGE_BYTES
from kraft.models.byte_transformer.taps import Triple
from kraft.models.llm.codec import require_extra
from kraft.models.pixels.layouts import MAX_CHANNELS

_FORMATS = {
    ".png": "PNG", ".pgm": "PPM", ".ppm": "PPM", ".pnm": "PPM", ".bmp": "BMP",
    ".tif": "TIFF", ".tiff": "TIFF", ".webp": "WEBP", ".jpg": "JPEG", ".jpeg": "JPEG",
}  # fmt: skip
_MODES = "L", "LA", "RGB", "RGBA"


def _described(shape: Triple) -> str:
    return "{1} wide and {0} high with {2} channel".format(*shape) + "s" * (shape[2] > 1)


class ImageCheck:
    """Lets an image pass if it is like the first."""

    def __init__(self) -> None:
        self.shape: Triple | None = None
        self._first = ""

    def __call__(self, pixels: NDArray[Any], name: str) -> NDArray[np.uint8]:
        if pixels.dtype != np.uint8:
            raise TrainingError(
                f"{name} holds {pixels.dtype}; convert images to uint8, and leave out labels"
            )
        if pixels.ndim not in (2, 3) or not pixels.size or pixels[0, 0].size > MAX_CHANNELS:
            raise TrainingError(
                f"{name} has the shape {pixels.shape}; an image has rows, then columns, "
                f"then up to {MAX_CHANNELS} channels, so transpose it if the channels come first"
            )
        shape = len(pixels), pixels.shape[1], pixels[0, 0].size
        if pixels.size > MAX_IMAGE_BYTES:
            raise TrainingError(
                f"{name} is {_described(shape)}, which is over 1 MiB; cut large images into tiles, "
                "and give a stack of small ones the shape (images, rows, columns)"
            )
        if self.shape is None:
            self.shape, self._first = shape, name
        if shape != self.shape:
            raise TrainingError(
                f"{name} is {_described(shape)}, but {self._first} is {_described(self.shape)}; "
                "train a model for each kind of image"
            )
        return pixels


def holds_images(path: Path) -> bool:
    """By its name. macOS leaves a file of attributes, named "._" and the same, beside each."""
    return path.suffix.lower() in {".npy", *_FORMATS} and not path.name.startswith("._")


def _array(path: Path, *, alone: bool) -> Iterable[NDArray[Any]]:
    try:
        array = np.asarray(np.lib.format.open_memmap(path, "r"))
    except ValueError as error:
        raise TrainingError(f"{path} is no array of numbers ({error}); save it again") from None
    if array.ndim == 2 and alone:
        raise TrainingError(
            f"{path} has the shape {array.shape}, which is one image; "
            "give a stack the shape (images, rows, columns)"
        )
    is_stack = array.ndim > 3 or (array.ndim == 3 and array.shape[2] > MAX_CHANNELS)
    return array if is_stack else [array]


def _picture(path: Path) -> NDArray[Any]:
    require_extra("PIL")
    from PIL import Image

    with path.open("rb") as file:
        try:
            picture = Image.open(file, formats=sorted({*_FORMATS.values()}))
            pixels = np.asarray(picture)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            raise TrainingError(f"{path} is damaged, or is no image; leave it out") from None
    if picture.mode not in _MODES:
        raise TrainingError(
            f"{path} has pixels of the mode {picture.mode}; convert it to 8-bit grey or RGB"
        )
    return pixels


def read_images(paths: Sequence[Path], check: ImageCheck) -> Iterator[NDArray[np.uint8]]:
    """An array is one image, or a stack of them along its first axis."""
    alone = len(paths) == 1 and not check.shape
    for path in paths:
        is_array = path.suffix.lower() == ".npy"
        for pixels in _array(path, alone=alone) if is_array else [_picture(path)]:
            yield check(pixels, str(path))
