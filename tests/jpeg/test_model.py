"""The model of DCT coefficients: its tables, any recipe and any values, and what it learns."""

import dataclasses
import io
import random

import numpy as np
import pytest
from archives import as_array
from jpeg import reference
from jpeg.files import by_pillow, written
from pictures import photo, random_bytes
from PIL import Image
from scipy.fft import dct as reference_dct

from kraft import CorruptError
from kraft.formats.bases import NO_BASE
from kraft.models.jpeg import dct, family, presets
from kraft.models.jpeg.recipe import Feature, Recipe
from kraft.models.jpeg.strips import Component, Header, Strip, read_strips
from kraft.models.mixing.recipe import ALL_BITS, Term
from kraft.models.piece import Codec, no_progress
from kraft.models.table import Context, StoredPiece
from kraft.support.parameters import bounds
from kraft.support.wire import Fields
from kraft.transforms.jpeg.transform import TRANSFORM


def strips_of(file):
    return read_strips(TRANSFORM.split(as_array(file), None, no_progress)[0], 1)


def saved(samples, quality):
    Image.fromarray(samples).save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def decoded(payload, size):
    piece = StoredPiece(Codec.DCT, [(0, size)], memoryview(payload))
    return piece.decode(Context(no_progress, NO_BASE, None, 1)).tobytes()


def coded_size(strips, recipe):
    payload = family.encode(strips, recipe, no_progress)
    content = b"".join(part.tobytes() for each in strips for part in each.parts())
    assert decoded(payload, len(content)) == content
    return len(payload)


def extreme_strip():
    """The greatest values under the coarsest quantisers, between blocks of zeros."""
    lengths = np.resize(np.array([64, 1, 64, 64, 9], np.uint8), 2 * 3 * 18)
    values = np.zeros(lengths.sum(), np.int16)
    values[::7] = np.resize([32767, -32768, 21, -22, 38, 32767, 5000], len(values[::7]))
    components = Component(4, 4, b"\xff" * 64), Component(1, 1, bytes(64))
    return Strip(Header(2, 3, (*components, components[1]), len(values)), lengths, values)


def test_the_tables_are_those_of_the_standard():
    assert (8 * dct.V + dct.U)[:15].tolist() == [
        0,
        1,
        8,
        16,
        9,
        2,
        3,
        10,
        17,
        24,
        32,
        25,
        18,
        11,
        4,
    ]
    basis = np.array([dct.samples(*each) for each in np.eye(8, dtype=int)])
    assert basis == pytest.approx(reference_dct(np.eye(8), norm="ortho"), abs=2e-4)


def test_shrinking_gives_the_transform_of_the_averaged_samples():
    samples = random_bytes(16).astype(float)
    table = dct.shrinking(np.resize(range(8), 64)).reshape(4, 4, 8, 64)[1, :2, :, :8]
    shrunk = np.einsum("bf,bfp", reference_dct(samples.reshape(2, 8), norm="ortho"), table)
    assert shrunk == pytest.approx(
        reference_dct(samples.reshape(8, 2).mean(1), norm="ortho"), abs=0.3
    )


def test_the_page_lists_the_numbers():
    listed = [each[:4] for each in reference.NUMBERS]
    assert listed == [(name, getattr(Recipe, name), *x) for name, x in bounds(Recipe).items()]


@pytest.mark.parametrize("best", [False, True])
def test_a_decoder_that_follows_the_page_agrees(best):
    odd = written((32, 24), [(3, 2), (1, 1), (1, 2)])
    strips = [*strips_of(by_pillow(32, 32, quality=75)), *strips_of(odd), extreme_strip()]
    recipe = dataclasses.replace(presets.recipe_for(strips, best=best), fit_start=3)
    if best:
        selectors = tuple((Term(each, ALL_BITS),) for each in Feature)
        mixer = dataclasses.replace(recipe.mixer, selectors=selectors, set_bits=3)
        recipe = dataclasses.replace(recipe, mixer=mixer)
    found = reference.decode_payload(family.encode(strips, recipe, no_progress))
    for blocks, strip in zip(found, strips, strict=True):
        assert list(map(len, blocks)) == strip.lengths.tolist()
        assert np.array_equal(np.concatenate(blocks), strip.values)


def test_any_recipe_is_stored_and_restores_any_values():
    draw, strips = random.Random(0), [extreme_strip(), *strips_of(by_pillow(32, 32))]
    strips += [strips[-1]] * 3

    def at_random(parameters):
        limits = bounds(parameters).items()
        changes = {name: draw.choice(each) for name, each in limits if draw.random() < 0.3}
        return dataclasses.replace(parameters, **changes)

    for _ in range(25):
        recipe = presets.recipe_for(strips, best=draw.random() < 0.5)
        recipe = dataclasses.replace(at_random(recipe), mixer=at_random(recipe.mixer))
        assert Recipe.read(Fields(recipe.to_bytes())) == recipe
        coded_size(strips, recipe)


def test_it_beats_the_best_huffman_code_and_the_best_recipe_does_better_still():
    file = by_pillow(256, 256, optimize=True)
    strips = strips_of(file)
    usual, best = (coded_size(strips, presets.recipe_for(strips, best=x)) for x in (False, True))
    assert best < usual < 0.85 * len(file)


def test_contexts_are_chosen_where_they_pay():
    grainy = photo(256, 256) // 2 + random_bytes((256, 256, 3)) // 4
    twice = np.asarray(Image.open(io.BytesIO(saved(grainy, 70))))
    plain = presets.recipe_for(strips_of(saved(grainy, 95)), best=False)
    assert not plain.mixer.contexts
    for samples in twice, np.tile(grainy[:32, :32], (8, 8, 1)):
        strips = strips_of(saved(samples, 95))
        chosen = presets.recipe_for(strips, best=False)
        assert coded_size(strips, chosen) < 0.9 * coded_size(strips, plain)


def test_a_damaged_code_gives_a_strip_or_an_error():
    strips = strips_of(by_pillow())
    payload = family.encode(strips, presets.recipe_for(strips, best=True), no_progress)
    size = strips[0].header.strip_size
    for filler in b"", b"\xff" * 500, b"\x55" * 500:
        with pytest.raises(CorruptError, match="do not fit"):
            decoded(payload[:-600] + filler, size)
    with pytest.raises(CorruptError, match="do not fit it"):
        decoded(payload, size + 1)
