"""The costs add up to the real archive, and lie where they were spent."""

import gzip
import io
import json
import math
import zipfile
import zlib

import numpy as np
import pytest
import samples
from archives import BLOCK, noise, prose
from pictures import photo, png, screenshot
from weights import matrix, safetensors, saved, tar_of, tuned

import kraft
from kraft.explanation import baselines, profiles

TEXT = samples.sentences(40_000)
PICTURE = png(photo(48, 64))
PHOTO = "pixel model for photos"


def zip_of(members):
    with zipfile.ZipFile(stored := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return stored.getvalue()


def check_piece(piece):
    assert min(piece.description, piece.data, piece.overhead) >= 0
    assert 0 < piece.size <= piece.stop - piece.start
    if piece.pieces:
        assert piece.description == sum(each.description for each in piece.pieces)
        assert piece.data == sum(each.data for each in piece.pieces)
    for each in piece.pieces:
        check_piece(each)


def explained(data, level=6, **options):
    """The explanation, checked against the archive."""
    found = kraft.explain(data, level, **options)
    size = len(kraft.compress(data, level, **options))
    assert found.overhead + sum(each.cost for each in found.pieces) == size == found.compressed_size
    assert sum(each.size for each in found.pieces) == len(data)
    for each in found.pieces:
        check_piece(each)
    bits = 8 * sum(each.data for each in found.pieces)
    assert found.bits.sum(dtype=float) == pytest.approx(bits, rel=1e-5)
    assert sum(each.bits for each in found._views[0].profile) == pytest.approx(bits, rel=1e-5)
    assert found.bits.min(initial=0) >= 0
    rows = [line for line in str(found).split("\n\n")[1].splitlines()[1:] if line[0] != " "]
    costs = [int(row.split()[-1 - ("." in row.split()[-1])].replace(",", "")) for row in rows]
    assert sum(costs[:-1]) == costs[-1] == size
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False)) == found.to_dict()
    assert found.to_html().endswith("</html>\n")
    return found


def models(pieces):
    return {name for each in pieces for name in {each.model} | models(each.pieces)}


CASES = {
    "one byte": (b"x", "stored"),
    "one symbol": (b"a" * 50_000, "LZ77 matches"),
    "short": (TEXT[:900], "context mixing for short text"),
    "prose": (TEXT, "context mixing for prose"),
    "dna": (samples.dna(40_000), "context mixing for DNA"),
    "code": (samples.machine_code(60_000), "context mixing for x86 code"),
    "noise": (noise(20_000), "stored"),
    "array": (saved(np.save, np.sin(np.arange(9000) / 99).round(3)), "array, by linear prediction"),
    "png": (PICTURE, "PNG, unpacked"),
    "drawing": (png(screenshot(64, 96)), "pixel model for drawings"),
    "one colour": (b"P5 99 99 255\n" + bytes(99 * 99), PHOTO),
    "bitmap": (
        b"P4 64 64\n" + np.packbits(photo(64, 64, 1) > 128).tobytes(),
        PHOTO,
    ),
    "wide": (
        b"P5 4200 2 255\n" + photo(2, 4200, 1).astype("u1").tobytes(),
        PHOTO,
    ),
    "tar.gz": (gzip.compress(tar_of({"a": TEXT, "b.png": PICTURE})), "PNG, unpacked"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_costs_add_up_to_the_archive(name):
    data, model = CASES[name]
    assert model in models(explained(data).pieces)


def test_no_data_costs_only_the_container():
    found = explained(b"")
    assert (found.pieces, found.baselines, found.overhead) == ([], [], len(kraft.compress(b"")))


def test_the_meters_agree_with_the_real_codes_before_they_are_scaled(monkeypatch):
    from kraft.explanation import walk

    gaps, fitted = [], walk._fitted

    def spy(bits, size, data_bytes):
        gaps.extend([] if bits is None else [bits.sum(dtype=float) - 8 * data_bytes])
        return fitted(bits, size, data_bytes)

    monkeypatch.setattr(walk, "_fitted", spy)
    for data in TEXT, samples.russian(40_000), CASES["code"][0], PICTURE, CASES["drawing"][0]:
        kraft.explain(data)
    model = kraft.train(samples.events(300), minutes=0)
    for count in 5, 400:
        found = kraft.explain(b"\n".join(samples.events(count, seed=1)), model=model)
        assert models(found.pieces) == {"trained model"} and found.pieces[0].description == 8
    assert len(gaps) >= 7 and max(map(abs, gaps)) < 16


@pytest.mark.parametrize("text", [TEXT, samples.russian(60_000), samples.utf16(60_000)])
def test_a_surprise_is_costly_where_it_lies(text):
    at = len(text) * 3 // 8 * 2
    pairs = np.frombuffer(text[: len(text) // 2 * 2], "u2")
    strange = np.random.default_rng(0).permutation(pairs)[:150].tobytes()
    bits = explained(text[:at] + strange + text[at:]).bits
    assert abs(np.convolve(bits[9000:], np.ones(300), "valid").argmax() + 9000 - at) < 40


def test_matches_are_cheap_across_blocks(small_blocks):
    first = prose(BLOCK + 500)
    found = explained(first + first[:5000] + prose(BLOCK, 1) * 2)
    assert found.bits[len(first) + 100 :][:4800].mean() < 0.1 < 1.5 < found.bits[:5000].mean()
    assert sum(each.size for each in found.pieces if each.model == "LZ77 matches") > BLOCK


def test_the_noisy_half_of_an_image_is_the_costly_one():
    pixels = photo(64, 64)
    pixels[:, 32:] ^= np.random.default_rng(0).integers(0, 64, (64, 32, 3), np.uint8)
    (picture,) = explained(png(pixels))._pictures
    assert np.array_equal(picture.colours, pixels)
    assert picture.bits[:, 32:].mean() > picture.bits[:, :32].mean() + 4


@pytest.mark.parametrize("pack", [tar_of, zip_of])
def test_each_member_has_its_cost(pack):
    found = explained(pack({"text": TEXT, "noise": noise(30_000), "zeros": bytes(30_000)}))
    costs = {each.name: each.bits / 8 for each in found.members}
    assert costs["text"] == pytest.approx(len(kraft.compress(TEXT)), rel=0.15)
    assert costs["zeros"] < 200 and costs["noise"] == pytest.approx(30_000, rel=0.03)
    assert any("text" in each.members for each in found.pieces)


def test_the_streams_of_one_file_are_numbered():
    data = b"%PDF " + noise(300).join(zlib.compress(TEXT[at::2]) for at in (0, 1)) + bytes(20)
    (inside,) = kraft.explain(data, name="docs/a.pdf").to_dict()["unpacked"]
    assert [each["name"] for each in inside["members"]] == ["a.pdf #1", "a.pdf #2"]


def test_members_inside_an_unpacked_stream_are_named():
    found = kraft.explain(CASES["tar.gz"][0], name="all.tgz")
    (inside,) = found.to_dict()["unpacked"]
    assert (inside["name"], [x["name"] for x in inside["members"]]) == ("all.tgz", ["a", "b.png"])
    assert [each.name for each in found._pictures] == ["b.png"]


@pytest.mark.parametrize("level", [1, 9])
def test_tensors_spend_little_on_their_tables(level, tmp_path):
    weights = {"up": matrix(128, 256), "down": matrix(256, 128, 1)}
    (base := tmp_path / "base").write_bytes(safetensors(weights))
    data = safetensors({name: tuned(each) for name, each in weights.items()})
    for options in {}, {"base": base}:
        found = explained(data, level, **options)
        tensors = [each for each in found.pieces if each.model.startswith("tensor")]
        assert [each.members for each in tensors] == [("up",), ("down",)]
        assert all(10 < each.description < each.data / 20 for each in tensors)
        assert all(("base" in each.model) == bool(options) for each in tensors)


def test_an_array_spends_little_on_its_predictor():
    walk = np.random.default_rng(0).normal(size=20_000).cumsum()
    for values in walk, walk.round(2), (100 * walk).astype(np.int32):
        piece = explained(saved(np.save, values)).pieces[-1]
        assert 10 < piece.description < piece.data / 20


def test_baselines_have_their_textbook_values():
    found = {each.name: each for each in kraft.explain(b"abcd" * 2000).baselines}
    assert found["entropy of single bytes"].bits_per_byte == pytest.approx(2)
    assert found["Markov order 1 (the best order)"].data_bits == pytest.approx(0, abs=1e-6)
    code = kraft.universal.NML(kraft.universal.Multinomial(256))
    assert found["normalised maximum likelihood"].bits_per_byte == pytest.approx(
        code.bits(b"abcd" * 2000) / 8000
    )
    assert found["context-tree weighting"].bits_per_byte < 0.1


def test_large_input_is_sampled_and_its_costs_are_pooled(monkeypatch, small_blocks):
    exact = kraft.explain(TEXT).bits
    monkeypatch.setattr(baselines, "CHAIN_BYTES", 8000)
    monkeypatch.setattr(baselines, "TREE_BYTES", 800)
    monkeypatch.setattr(profiles, "MAX_CELLS", 6000)
    found = explained(TEXT)
    assert {each.size for each in found.baselines} == {len(TEXT), 8000, 800}
    assert found.cell == math.ceil(len(TEXT) / 6000)
    pooled = np.add.reduceat(exact, range(0, len(TEXT), found.cell))
    assert np.allclose(found.bits, pooled, atol=1e-4)
    assert np.array_equal(found._views[0].excerpts[0].bits, exact)
