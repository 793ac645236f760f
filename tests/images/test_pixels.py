"""The pixel model and its payload."""

import contextlib
import dataclasses
import random

import numpy as np
import pytest
from archives import flipped
from pictures import photo, random_bytes, screenshot

from kraft import CorruptError, KraftError, NewerFormatError
from kraft.models.piece import no_progress
from kraft.models.pixels import codec
from kraft.models.pixels.layouts import Layout, Sample
from kraft.models.pixels.planes import reduce
from kraft.models.pixels.presets import PRESETS
from kraft.models.pixels.recipe import Recipe
from kraft.support.parameters import bounds
from kraft.support.wire import Fields, varints


def payload_of(recipe, *images):
    """Shown to decode to the images again."""
    reduced = [reduce(each) for each in images]
    layouts = [Layout(*each.shape, Sample(each.itemsize - 1)) for each in images]
    entries = [codec.Entry(layout, each[0]) for layout, each in zip(layouts, reduced, strict=True)]
    payload = codec.encode(recipe, entries, [each[1] for each in reduced], no_progress)
    data = b"".join(each.tobytes() for each in images)
    assert (
        payload is None
        or codec.decode(memoryview(payload), len(data), no_progress).tobytes() == data
    )
    return payload


def at_random(parameters, draw):
    limits = {name: pair for name, pair in bounds(parameters).items() if not name.endswith("_bits")}
    wild = {
        name: draw.choice([*pair, draw.randint(*pair)])
        for name, pair in limits.items()
        if draw.random() < 0.3
    }
    return dataclasses.replace(parameters, **wild)


@pytest.mark.parametrize("number", PRESETS)
@pytest.mark.parametrize(("channels", "bits"), [(1, 1), (1, 8), (2, 4), (3, 8), (3, 16), (4, 8)])
def test_each_preset_codes_each_kind_of_pixel(number, channels, bits):
    assert payload_of(PRESETS[number], photo(30, 41, channels, bits))


@pytest.mark.parametrize("number", [4, 6])
def test_shapes_down_to_one_pixel_share_a_model(number):
    shapes = [
        (40, 50),
        *((height, width) for height in (1, 2, 9) for width in (1, 2, 3, 17)),
        (300, 1),
        (1, 300),
        (3, 9000),
    ]
    assert payload_of(
        PRESETS[number], *(photo(*shape, 1, seed=seed) for seed, shape in enumerate(shapes))
    )


def test_noise_costs_about_its_entropy():
    """Four bits of noise on a slope that linear prediction removes."""
    y, x = np.ogrid[:200, :200]
    image = ((x + y) // 2 + (random_bytes((200, 200)) & 15)).astype(np.uint8)[..., None]
    assert 4 < 8 * len(payload_of(PRESETS[7], image)) / image.size < 4.3


def test_noise_that_channels_share_is_paid_for_once():
    image = (random_bytes((150, 150, 1)) // 4 * np.array([1, 2, 3]) + 20).astype(np.uint8)
    assert 6 < 8 * len(payload_of(PRESETS[4], image)) / 150**2 < 6.5


def test_repeated_glyphs_cost_a_fraction_of_their_pixels():
    bits_of_ink = 320 * 320 * 2
    assert 8 * len(payload_of(PRESETS[6], screenshot(320, 640))) < bits_of_ink / 4


def test_gaps_between_levels_cost_almost_nothing():
    image = photo(100, 100)
    plain = len(payload_of(PRESETS[4], image))
    assert len(payload_of(PRESETS[4], image.astype(np.uint16) * 257)) < plain + 300
    assert len(payload_of(PRESETS[4], (image.astype(int) * 9 // 8).astype(np.uint8))) < plain * 1.12


def test_constant_and_repeated_channels_cost_nothing():
    grey = photo(50, 50, 1)
    opaque = np.dstack([grey, grey, grey, np.full_like(grey, 255)])
    assert len(payload_of(PRESETS[4], opaque)) <= len(payload_of(PRESETS[4], grey)) + 4
    assert len(payload_of(PRESETS[4], np.full((500, 500, 3), 9, np.uint8))) < 16


def test_noise_is_declined():
    assert payload_of(PRESETS[4], random_bytes((40, 40, 3))) is None


def test_any_recipe_is_stored_and_restores_exactly():
    draw, coded = random.Random(0), 0
    images = screenshot(24, 48), photo(20, 30, bits=16), random_bytes((4, 30, 3))
    for _ in range(60):
        recipe = at_random(draw.choice(list(PRESETS.values())), draw)
        parts = {
            name: tuple(at_random(each, draw) for each in getattr(recipe, name))
            for name in ("predictors", "corrections")
        }
        recipe = dataclasses.replace(recipe, **parts)
        assert Recipe.read(Fields(recipe.to_bytes())) == recipe
        coded += payload_of(recipe, *images) is not None
    assert coded > 30


@pytest.mark.parametrize(
    "recipe", [PRESETS[5], dataclasses.replace(PRESETS[6], tail=3)], ids=["preset", "inline"]
)
def test_damaged_payloads_give_pixels_or_an_error(recipe):
    images = screenshot(16, 32), photo(40, 40, bits=4) * 5
    payload, size, draw = (
        payload_of(recipe, *images),
        sum(each.size for each in images),
        random.Random(1),
    )
    for index in range(min(len(payload), 300)):
        for damaged in payload[:index], flipped(payload, index, draw.randrange(8)):
            with contextlib.suppress(KraftError):
                assert codec.decoding_memory(memoryview(damaged), size) < 1 << 28
                assert len(codec.decode(memoryview(damaged), size, no_progress)) == size


def test_absurd_headers_are_refused_before_any_allocation():
    huge = varints(4, 1, 3, 1 << 23, 1 << 23, 0, 0, 510)
    with pytest.raises(CorruptError, match="do not fit"):
        codec.decoding_memory(memoryview(huge), 1 << 46)


@pytest.mark.parametrize(
    ("payload", "unknown"),
    [
        (varints(99), "pixel recipe 99"),
        (varints(4, 1, 7), "change of raster 7"),
        (varints(4, 1, 3, 10, 10, 28), "type of pixel 28"),
        (varints(0, 1, 0, 0, 0, 1, 1, 3 * 9), "feature 9"),
    ],
)
def test_an_unknown_id_is_a_newer_format(payload, unknown):
    with pytest.raises(NewerFormatError, match=unknown):
        codec.decoding_memory(memoryview(payload), 100)
