"""JPEG files of each kind, and DCT coefficients under a recipe that has nothing at its default."""

import dataclasses
from unittest import mock

import numpy as np
from golden.parts import as_array, compressed, of_pieces
from golden.pixels import _nudged, _with_every_feature
from jpeg.files import PROGRESSIVE, by_pillow, with_long_runs, with_thumbnail, written
from weights import bytes_by_codec, tar_of

from kraft.models.jpeg import family, presets
from kraft.models.jpeg.recipe import Feature
from kraft.models.jpeg.strips import Component, Header, Strip, read_strips
from kraft.models.piece import Codec, no_progress
from kraft.transforms.jpeg import transform


def _opened(name, content, level=6):
    golden = compressed(name, content, level)
    assert bytes_by_codec(golden.stored)[Codec.JPEG] > 0.5 * len(content)
    return golden


def _unusual_recipe():
    content, _ = transform.TRANSFORM.split(as_array(by_pillow(32, 48)), None, no_progress)
    values = np.resize(np.array([32767, 0, 0, -32768, 0, 21, -22, 38, 0, 0, 700], np.int16), 200)
    header = Header(2, 1, (Component(2, 1, b"\xff" * 64), Component(1, 1, bytes(64))), 200)
    strips = [Strip(header, np.array([64, 1, 64, 6, 64, 1], np.uint8), values)]
    strips += read_strips(content, 1) * 2
    recipe = _nudged(presets.recipe_for(strips, best=True))
    mixer = _with_every_feature(recipe.mixer, Feature)
    payload = family.encode(
        strips, dataclasses.replace(recipe, mixer=mixer, fit_start=5), no_progress
    )
    return Codec.DCT, payload, b"".join(x.tobytes() for each in strips for x in each.parts())


def files():
    baseline = by_pillow(40, 56, restart_marker_blocks=5)
    yield _opened("jpeg-baseline.kft", with_thumbnail(baseline, by_pillow(24, 32, "L")) + b"tail")
    progressive = by_pillow(64, 64, grain=128, quality=100, subsampling=1, progressive=True)
    with mock.patch.object(transform, "_STRIP_BYTES", 8000):
        yield _opened("jpeg-progressive.kft", progressive, 9)
    odd = [
        written((24, 40), [(3, 1), (1, 2), (1, 1)], restart=2, padding="0"),
        written((20, 70), [(4, 1), (2, 1), (1, 1)], PROGRESSIVE, longest_run=2, after_scan=b"a"),
        written(scans=[((each,), 0, 63, 0, 0) for each in (2, 0, 1)])[:-300],
        with_long_runs(),
        by_pillow(24, 32, "CMYK"),
    ]
    yield _opened("jpeg-odd.kft", tar_of({f"{n}.jpg": x for n, x in enumerate(odd)}).rstrip(b"\0"))
    yield of_pieces("dct-recipe.kft", [_unusual_recipe()])
