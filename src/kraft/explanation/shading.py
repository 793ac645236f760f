"""Text and images, shaded by what they cost, as HTML. Nothing from the data becomes markup."""

import base64
import itertools
import math
import re
import struct
import zlib
from html import escape

import numpy as np

from kraft.explanation.findings import Excerpt, Picture
from kraft.models.piece import Bytes

_STEPS = 0.25, 0.5, 1, 2, 4, 6, 8
_UNMEASURED = len(_STEPS) + 1
_RAMP = (0, 0, 4), (66, 10, 104), (147, 38, 103), (221, 81, 58), (252, 165, 10), (252, 255, 164)
_HEX_ROW = 32
_CHARACTER = re.compile(r"\r\n|.", re.DOTALL)

SCALE = (
    '<p class="key scale"><span>bits for each character</span>'
    + "".join(f'<i class="s{index}">{low}+</i>' for index, low in enumerate([0, *_STEPS]))
    + "</p>"
)


def _glyph(character: str) -> str:
    """A line end gets a cell for its shade, and whatever else is invisible gets a dot."""
    if character.endswith("\n"):
        return " \n"
    return character if character.isprintable() or character in "\t\xa0" else "\N{MIDDLE DOT}"


def shaded_text(excerpt: Excerpt, most: int) -> str:
    """The first `most` bytes, as UTF-8 or in hex."""
    data, bits = excerpt.data[:most], excerpt.bits[:most]
    if excerpt.is_text:
        text = _CHARACTER.findall(data.decode(errors="surrogateescape"))
        widths = [len(each.encode(errors="surrogateescape")) for each in text]
        cells, bits = list(map(_glyph, text)), np.add.reduceat(bits, np.cumsum([0, *widths[:-1]]))
    else:
        cells = [f"{x:02x} " + "\n" * (not (i + 1) % _HEX_ROW) for i, x in enumerate(data)]
    shades = np.where(np.isnan(bits), _UNMEASURED, np.digitize(bits, _STEPS)).tolist()
    runs = itertools.groupby(zip(shades, cells, strict=True), lambda each: each[0])
    return "".join(
        f"<i class=s{shade}>{escape(''.join(cell for _, cell in run), quote=False)}</i>"
        for shade, run in runs
    )


def _png(pixels: Bytes, palette: bytes = b"") -> bytes:
    """A file for pixels of shape (height, width, 1 or 3), each row as its change from the last."""
    height, width, channels = pixels.shape
    rows = np.diff(pixels.reshape(height, -1), axis=0, prepend=np.uint8(0))
    colour_type = 3 if palette else channels - 1
    chunks = {
        b"IHDR": struct.pack(">IIBB3x", width, height, 8, colour_type),
        **({b"PLTE": palette} if palette else {}),
        b"IDAT": zlib.compress(np.insert(rows, 0, 2, axis=1).tobytes()),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)
        for kind, body in chunks.items()
    )


def _image(png: bytes, text: str) -> str:
    return f'<img alt="{text}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def shaded_picture(picture: Picture) -> str:
    """The image beside its costs. The costliest hundredth of the pixels share the top shade."""
    top = max(math.ceil(np.percentile(picture.bits, 99)), 1)
    shades = (picture.bits * (63 / top)).clip(0, 63).astype(np.uint8)
    stops = np.linspace(0, 63, len(_RAMP))
    palette = np.stack([np.interp(range(64), stops, each) for each in zip(*_RAMP, strict=True)], 1)
    costs = _png(shades[..., None], palette.astype(np.uint8).tobytes())
    gradient = ",".join(f"rgb{each}" for each in _RAMP)
    return (
        f'<div class="pair{" small" * (max(shades.shape) < 256)}">'
        f"{_image(_png(picture.colours), 'The image')}{_image(costs, 'Its costs')}</div>"
        '<p class="key scale"><span>bits for each pixel</span><span>0</span>'
        f'<span class="ramp" style="background:linear-gradient(90deg,{gradient})"></span>{top}+</p>'
    )
