"""Compress the pixels of an image. The frame holds a .npy file, as that of any array does."""

from numpy.typing import ArrayLike

from kraft.api.arrays import as_plain_array, compress_array, write_array
from kraft.api.buffers import within_memory
from kraft.api.models import ModelSource, resolve_model
from kraft.container.resources import Resources
from kraft.errors import ArrayError
from kraft.formats.npy import Header, write_header
from kraft.formats.rasters import layout_of, strips
from kraft.formats.regions import Parser


@within_memory
def compress_image(
    pixels: ArrayLike,
    level: int = 6,
    *,
    model: ModelSource = None,
    embed_model: bool = False,
    threads: int | None = None,
    memory_limit: int | None = None,
) -> bytes:
    """Compress an image of shape (height, width) or (height, width, channels), exactly.

    `decompress_array` restores it. The pixel model takes booleans and integers of 8 or 16 bits, in
    up to four channels, and any other image is compressed as by `compress_array`. Raises
    `ArrayError` for other shapes. The options are those of `compress`.
    """
    image = as_plain_array(pixels)
    if image.ndim not in (2, 3):
        raise ArrayError(
            "an image has the shape (height, width) or (height, width, channels), "
            f"not {image.shape}; compress one image at a time, or use compress_array"
        )
    if not (layout := layout_of(image.dtype, image.shape)):
        return compress_array(
            image,
            level,
            model=model,
            embed_model=embed_model,
            threads=threads,
            memory_limit=memory_limit,
        )
    header = write_header(image.dtype, image.shape, False)

    def parse() -> Parser[int]:
        yield Header(0, len(header))
        yield from strips(len(header), layout)
        return len(header) + layout.size

    resources = Resources(threads, memory_limit, None, resolve_model(model), embed_model)
    return write_array(header, image, level, resources, parse())
