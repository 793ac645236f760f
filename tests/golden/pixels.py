"""The pixel family: its presets, a recipe that travels, each type of pixel, and Netpbm files."""

import dataclasses

import numpy as np
from golden.parts import Golden, as_array, compressed, of_pieces
from pictures import photo, screenshot
from weights import saved

import kraft
from kraft.models.mixing.recipe import ALL_BITS, Context, Term
from kraft.models.piece import Codec, no_progress
from kraft.models.pixels import codec
from kraft.models.pixels.layouts import Layout, Sample
from kraft.models.pixels.planes import read_samples, reduce, write_samples
from kraft.models.pixels.presets import PRESETS
from kraft.models.pixels.recipe import ChoiceFeature, Correction, SampleFeature
from kraft.support.parameters import bounds

IMAGES = [photo(12, 20), np.tile(screenshot(8, 32), (3, 2, 1)), photo(5, 7, bits=16)]


def _coded(recipe, images, sample=None):
    layouts = [
        Layout(*x.shape, Sample(x.itemsize - 1 if sample is None else sample)) for x in images
    ]
    contents = [write_samples(*each).tobytes() for each in zip(layouts, images, strict=True)]
    reduced = [reduce(read_samples(x, as_array(y))) for x, y in zip(layouts, contents, strict=True)]
    entries = [
        codec.Entry(x, reduction) for x, (reduction, _) in zip(layouts, reduced, strict=True)
    ]
    payload = codec.encode(recipe, entries, [planes for _, planes in reduced], no_progress)
    return Codec.PIXELS, payload, b"".join(contents)


def _nudged(parameters):
    """Each number moved off its value, so that a decoder that ignores one goes wrong."""
    numbers = {name: (getattr(parameters, name), *x) for name, x in bounds(parameters).items()}
    changes = {name: own + 1 if own < most else own - 1 for name, (own, _, most) in numbers.items()}
    return dataclasses.replace(parameters, **changes)


def _with_every_feature(mixer, features):
    keys = [(Term(each, ALL_BITS),) for each in features]
    contexts = tuple(
        Context(key, inverse_rate_square) for inverse_rate_square, key in enumerate(keys)
    )
    return dataclasses.replace(_nudged(mixer), contexts=contexts, selectors=tuple(keys[-12:]))


def _unusual_recipe():
    base = PRESETS[8]
    return dataclasses.replace(
        _nudged(base),
        absolute=0,
        predictors=tuple(map(_nudged, base.predictors)),
        corrections=tuple(
            _nudged(Correction(each, 0xFFE, anchor=3 * each)) for each in SampleFeature
        ),
        samples=_with_every_feature(base.samples, SampleFeature),
        choices=_with_every_feature(base.choices, ChoiceFeature),
    )


def _of_type(sample, channels):
    image = photo(9, 16, channels, 8 if sample.bits == 16 else sample.bits)
    return _coded(PRESETS[1], [image.astype(np.uint16) * 3 if sample.bits == 16 else image], sample)


def files():
    for number, preset in PRESETS.items():
        yield of_pieces(f"pixels-preset-{number}.kft", [_coded(preset, IMAGES)])
    yield of_pieces("pixels-unusual-recipe.kft", [_coded(_unusual_recipe(), IMAGES)])
    coded = [_of_type(sample, channels) for sample in Sample for channels in (1, 2, 3, 4)]
    yield of_pieces("pixels-types.kft", coded)

    grey = photo(10, 12, 1)
    twins_and_constant = np.dstack([grey, grey, grey, grey * 0 + 255])
    changes = [grey, grey[::-1], grey[:5], grey[5:] >> 3, grey * 0, twins_and_constant]
    ranked = photo(64, 64, 1, 4).astype(np.uint16) * 257
    coded = [
        _coded(PRESETS[5], changes),
        _coded(PRESETS[4], [ranked]),
        _coded(PRESETS[1], [grey * 0]),
    ]
    yield of_pieces("pixels-reductions.kft", coded)
    wide = np.tile(screenshot(8, 32)[:3], (1, 129, 1))
    yield of_pieces("pixels-tiles.kft", [_coded(PRESETS[3], [wide])])

    image = photo(80, 80)
    yield Golden("pixels-photo.npy.kft", kraft.compress_image(image, 9), saved(np.save, image))
    netpbm = [
        b"P4 30 20\n" + np.packbits(photo(20, 32, 1, 1)).tobytes(),
        b"P5 12 10 65535\n" + (grey.astype(np.uint16) * 5).astype(">u2").tobytes(),
        b"P6\n# A comment.\n20 12 255\n" + IMAGES[0].tobytes(),
        b"P7\nWIDTH 12\nHEIGHT 10\nDEPTH 4\nMAXVAL 255\nENDHDR\n" + twins_and_constant.tobytes(),
    ]
    yield compressed("pixels-netpbm.kft", b"".join(netpbm))
