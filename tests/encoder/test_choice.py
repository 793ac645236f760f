"""The planner knows each kind of content by its bytes."""

import base64
import gzip
import io
import itertools
import lzma
import random
import tarfile

import numpy as np
import pytest
import samples
from archives import noise

import kraft
from kraft.encoder.choice import Choice, count_bytes, describe
from kraft.encoder.levels import LEVELS
from kraft.encoder.mixing import encode_mixed
from kraft.encoder.recipes import Content, recipe_for
from kraft.encoder.strides import find_layout
from kraft.models.mixing.codec import Description
from kraft.models.mixing.engine import Engine
from kraft.models.mixing.recipe import Feature, Recipe
from kraft.models.mixing.transforms import Calls, Pairs
from kraft.models.piece import Codec, no_progress
from kraft.models.spans import coded_size
from kraft.support.wire import Fields


def pieces_of(data, level=6):
    return encode_mixed(np.frombuffer(data, np.uint8), LEVELS[level], no_progress)


def description_of(piece):
    return Description.read(Fields(piece.payload), sum(stop - start for start, stop in piece.spans))


def features_of(piece):
    return {term.feature for key in description_of(piece).recipe.all_keys() for term in key}


@pytest.mark.parametrize("level", range(3, 10))
@pytest.mark.parametrize("kind", Content)
def test_every_recipe_fits_the_format(kind, level):
    recipe = recipe_for(kind, LEVELS[level].mixing)
    assert Recipe.read(Fields(recipe.to_bytes())) == recipe


@pytest.mark.parametrize("size", [11_000, 100_000])
@pytest.mark.parametrize("kind", samples.KINDS)
def test_the_default_beats_xz_on_every_kind(kind, size):
    data = kind(size)
    blob = kraft.compress(data)
    assert kraft.decompress(blob) == data
    assert len(blob) < len(lzma.compress(data, preset=6))


def test_higher_levels_are_smaller():
    data = samples.sentences(200_000)
    blobs = [kraft.compress(data, level) for level in (3, 6, 9)]
    assert len(blobs[0]) > len(blobs[1]) > len(blobs[2])
    assert kraft.decompress(b"".join(blobs)) == data * 3


@pytest.mark.parametrize(
    ("kind", "feature"),
    [
        (samples.sentences, Feature.WORD),
        (samples.table, Feature.PLACE),
        (samples.dna, Feature.BASES),
        (samples.records, Feature.ABOVE),
        (samples.raster, Feature.SAMPLE),
    ],
)
def test_content_gets_the_features_that_suit_it(kind, feature):
    (piece,) = pieces_of(kind(100_000))
    assert feature in features_of(piece)


@pytest.mark.parametrize(
    ("kind", "transform"),
    [(samples.russian, Pairs), (samples.utf16, Pairs), (samples.machine_code, Calls)],
)
def test_content_gets_its_transform(kind, transform):
    (piece,) = pieces_of(kind(100_000))
    assert [type(each) for each in description_of(piece).transforms] == [transform]


def c_header(size):
    """It has as many digits and tabs as a log or a table."""
    draw = random.Random(0)
    lines = []
    for comment in samples.sentences(size // 2).decode().splitlines():
        name = "_".join(comment.upper().split()[:2]).strip(".,")
        tabs, value = "\t" * draw.randint(1, 3), draw.randrange(1 << 16)
        lines += [f"/* {comment} */", f"#define {name}{tabs}{value:#010x}"]
    return "\n".join(lines).encode()[:size]


@pytest.mark.parametrize("level", [4, 5, 6, 7])
def test_source_code_with_many_numbers_is_not_taken_for_rows(level):
    (piece,) = pieces_of(c_header(100_000), level)
    markup = recipe_for(Content.MARKUP, LEVELS[level].mixing)
    assert description_of(piece).recipe.contexts == markup.contexts


@pytest.mark.parametrize("kind", [c_header, samples.markup, samples.records, samples.machine_code])
def test_no_level_is_much_larger_than_the_one_below(kind):
    data = kind(100_000)
    sizes = [coded_size(pieces_of(data, level)) for level in range(3, 9)]
    assert max(higher / lower for lower, higher in itertools.pairwise(sizes)) < 1.04


@pytest.mark.parametrize("kind", [*samples.KINDS, bytes])
def test_level_9_is_never_larger_than_level_6(kind):
    """So little data does not pay for the longest recipe."""
    data = kind(6000)
    assert len(kraft.compress(data, 9)) <= len(kraft.compress(data, 6))


def indented(size, blank):
    draw = np.random.default_rng(0)
    lines = samples.sentences(size).splitlines(keepends=True)
    return b"".join(blank * draw.integers(30) + line for line in lines)


@pytest.mark.parametrize("blank", [b" ", b"\t"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_indentation_gets_codes_and_is_restored(blank, line_end):
    data = blank * 9 + indented(50_000, blank).replace(b"\n", line_end) + blank * 9
    (piece,) = pieces_of(data)
    assert description_of(piece).shrinkage > len(data) // 20
    assert kraft.decompress(kraft.compress(data)) == data


@pytest.mark.parametrize("free", range(9))
def test_indentation_is_restored_however_few_bytes_are_free_for_codes(free):
    data = np.frombuffer(indented(3000, b" ") + bytes(range(256 - free)), np.uint8)
    joined, description = describe(
        data, count_bytes(data), Choice(Content.MARKUP), LEVELS[6].mixing, small=False
    )
    assert bool(description.transforms) == (free >= 7)
    for transform in reversed(description.transforms):
        joined = transform.undo(joined, len(data))
    assert np.array_equal(joined, data)


def scanned_page():
    """Ragged rings, at one bit a pixel."""
    draw = np.random.default_rng(0)
    y, x = np.mgrid[:700, :864]
    waves = sum(np.sin(x * a + y * b) for a, b in draw.normal(0, 0.08, (12, 2)))
    return np.packbits(abs(waves + draw.normal(0, 0.1, waves.shape) - 3) < 0.7).tobytes()


def test_a_scanned_page_is_modelled_as_rows_of_bits():
    (piece,) = pieces_of(scanned_page())
    recipe = description_of(piece).recipe
    assert recipe.stride == 864 // 8
    assert recipe.contexts == recipe_for(Content.BITMAP, LEVELS[6].mixing).contexts


@pytest.mark.parametrize("kind", [Content.RECORD, Content.BINARY, Content.BITMAP])
def test_many_inputs_that_agree_do_not_make_the_mixer_overshoot(kind):
    page = np.frombuffer(scanned_page(), np.uint8)

    def size(level):
        choice = Choice(kind, 0, 864 // 8)
        _, model = describe(page, count_bytes(page), choice, LEVELS[level].mixing, small=False)
        return Engine(model.recipe, model.tree, len(page)).measure(page)

    assert size(9) < 1.01 * size(6)


def test_other_line_ends_and_separators_cost_next_to_nothing():
    clean = samples.table(200_000)
    for saved in [
        clean.replace(b",", b";"),
        clean.replace(b",", b"\t"),
        clean.replace(b"\n", b"\r\n"),
        clean.replace(b"\n", b"\r"),
    ]:
        assert len(kraft.compress(saved)) < 1.01 * len(kraft.compress(clean))


@pytest.mark.parametrize(("kind", "stride"), [(samples.records, 23), (samples.raster, 300)])
def test_the_stride_is_found(kind, stride):
    assert find_layout(np.frombuffer(kind(100_000), np.uint8))[0] == stride


def tar_of(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for member in members:
            info = tarfile.TarInfo("member")
            info.size = len(member)
            tar.addfile(info, io.BytesIO(member))
    return packed.getvalue()


def test_a_tar_of_small_files_is_about_as_small_as_they_are_alone():
    kinds = samples.sentences, samples.table, samples.records, samples.dna, samples.raster
    members = [kind(30_000, seed) for seed in range(2) for kind in kinds]
    alone = sum(len(kraft.compress(member)) for member in members)
    assert len(kraft.compress(tar_of(members))) < 1.08 * alone


def test_short_texts_in_a_tar_share_the_model_of_long_ones():
    text = samples.markup(130_000)
    short = [text[start : start + 150] for start in range(100_000, 130_000, 150)]
    assert len(pieces_of(tar_of([text[:100_000], *short]))) == 1


def test_each_member_of_a_tar_gets_its_own_model():
    members = [kind(300_000) for kind in (samples.sentences, samples.dna, noise, samples.raster)]
    packed = tar_of(members)
    stored, *modelled = pieces_of(packed)
    assert stored.codec == Codec.STORED
    assert 290_000 < len(stored.payload) <= 300_000
    assert {Feature.WORD, Feature.BASES, Feature.SAMPLE} <= set().union(*map(features_of, modelled))
    blob = kraft.compress(packed)
    assert kraft.decompress(blob) == packed
    assert len(blob) < 1.05 * sum(len(kraft.compress(member)) for member in members)


def test_an_array_file_of_repeated_values_is_coded_as_bytes():
    draw = np.random.default_rng(0)
    phrases = draw.random((3000, 4))
    file, array = io.BytesIO(), phrases[draw.integers(0, 3000, 12_000)].ravel()
    np.save(file, array)
    blob = kraft.compress(file.getvalue())
    assert kraft.decompress(blob) == file.getvalue()
    assert len(blob) < 1.15 * phrases.nbytes


def test_rows_looked_up_in_a_table_cost_little_more_than_the_table():
    draw = np.random.default_rng(0)
    table = draw.random((50, 64), np.float32)
    array = table[draw.integers(0, 50, 1000)]
    blob = kraft.compress_array(array)
    assert np.array_equal(kraft.decompress_array(blob), array)
    assert len(blob) < 1.2 * table.nbytes


def test_base64_costs_its_six_bits():
    assert len(kraft.compress(base64.encodebytes(noise(150_000)))) < 1.01 * 150_000


def test_an_array_of_repeated_rows_is_as_small_in_a_packed_file():
    draw = np.random.default_rng(0)
    rows = draw.integers(0, 255, (4, 144))[draw.integers(0, 4, 500)]
    np.save(file := io.BytesIO(), (rows + draw.integers(0, 2, rows.shape)).astype(np.uint8))
    blob = kraft.compress(packed := gzip.compress(file.getvalue()))
    assert kraft.decompress(blob) == packed
    assert len(blob) < 1.05 * len(kraft.compress(file.getvalue())) < len(packed)
