"""A learned model of images, through every way in."""

import io
import tarfile

import numpy as np
import PIL.Image
import pytest
from archives import families, noise, pieces_of
from networks import IMAGE, PIXELS, architecture, chain, primed_on, random_network

import kraft
from kraft.models.byte_transformer import predictor
from kraft.models.byte_transformer.blend import NETWORK, Blend, Rates
from kraft.models.byte_transformer.network import Architecture
from kraft.models.byte_transformer.taps import CHANNEL, COLUMN, OUTSIDE, ROW, Tap
from kraft.models.piece import Codec
from kraft.models.primed import line_ends
from kraft.training.neural.building import build_model


def saved(pixels, kind):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    return file.getvalue()


def test_taps_read_the_neighbours_that_they_name():
    offsets = [(0, -1, 0), (-1, 1, 0), (0, 0, -1), (-2, -3, 2)]
    taps = *(Tap.pixel(*each) for each in offsets), *(Tap.coordinate(x, 4) for x in range(3))
    layout = architecture((5, 6, 3))
    layout = Architecture(layout.shape, layout.pattern, taps, layout.image)
    image = np.frombuffer(noise(90), np.uint8).reshape(5, 6, 3)
    rows = layout.tap_rows(image.reshape(1, -1)).reshape(5, 6, 3, -1)
    padded = np.pad(image.astype(int), 3, constant_values=OUTSIDE)
    for tap, (y, x, c) in enumerate(offsets):
        assert np.array_equal(
            rows[..., tap] - 257 * tap, padded[3 + y :, 3 + x :, 3 + c :][:5, :6, :3]
        )
    for axis in ROW, COLUMN, CHANNEL:
        assert np.array_equal(
            rows[..., 4 + axis], 4 * (257 + axis) + np.indices(image.shape)[axis] % 4
        )


@pytest.mark.parametrize("offset", [(0, 0, 0), (0, 1, 0), (1, -5, 0), (0, 0, 1), (-5000, 0, 0)])
def test_a_tap_cannot_read_ahead(offset):
    with pytest.raises(kraft.ModelError, match="earlier"):
        Tap.pixel(*offset)


def test_an_image_as_a_record_costs_its_bits_and_the_check(image_model, pictures):
    for image in pictures[:5]:
        blob = image_model.compress_record(image)
        assert len(blob) <= image_model.bits(image) / 8 + 5.1 < image.size / 6
        assert image_model.decompress_record(blob) == image.tobytes()


def test_pixels_are_not_taken_for_a_line_end(image_model, pictures, monkeypatch):
    monkeypatch.setattr(line_ends, "_knows_crlf", lambda _: False)
    image = np.where(pictures[0] == 10, 11, pictures[0])
    image.flat[:2] = list(b"\r\n")
    blob = kraft.compress_image(image, model=image_model)
    code = image_model.compress_record(image, check=False)
    assert code[1:-2] in blob


def test_an_image_with_few_values_costs_little_more_than_those():
    network = random_network(architecture(IMAGE), scale=0.01)
    weights = np.zeros_like(Blend.even().weights)
    weights[:24, NETWORK] = 127
    model = build_model(network, Blend(weights, Rates(0, 0)), *primed_on(b""))
    stretched = np.random.default_rng(0).integers(0, 16, IMAGE, np.uint8) * 17
    assert model.bits(stretched) / stretched.size < 5.5 < 7.9 < model.bits(noise(480)) / 480


@pytest.mark.parametrize("size", [0, 1, 479, 481, 960])
def test_a_record_of_another_size_restores(image_model, pictures, size):
    record = pictures.tobytes()[:size]
    assert image_model.decompress_record(image_model.compress_record(record)) == record


def test_one_image_has_little_overhead(image_model, pictures):
    blob = kraft.compress_image(pictures[0], model=image_model)
    assert len(blob) <= image_model.bits(pictures[0]) / 8 + 50
    assert np.array_equal(kraft.decompress_array(blob, model=image_model), pictures[0])
    with pytest.raises(kraft.ModelMismatchError):
        kraft.decompress_array(blob)


@pytest.mark.parametrize("shape", [(1, 20, 24), (60, 20, 24), (60, 20, 24, 1), (60, 480)])
def test_a_stack_of_images_is_one_piece(image_model, pictures, shape):
    stack = pictures[: shape[0]].reshape(shape)
    blob = kraft.compress_array(stack, model=image_model)
    assert [each.codec for each in pieces_of(blob)].count(Codec.BYTE_TRANSFORMER) == 1
    assert len(blob) < 0.9 * len(kraft.compress_array(stack))
    assert np.array_equal(kraft.decompress_array(blob, model=image_model), stack)


def test_segments_hold_whole_images(image_model, monkeypatch):
    monkeypatch.setattr(predictor, "_IMAGE_SEGMENT", predictor.SHORTEST_SEGMENT)
    stack = np.frombuffer(chain(PIXELS, 275 * 480, width=24), np.uint8).reshape(-1, *IMAGE)
    blob = kraft.compress_array(stack, model=image_model, threads=2)
    (piece,) = (each for each in pieces_of(blob) if each.codec == Codec.BYTE_TRANSFORMER)
    assert piece.payload[4:6] == b"\xfe\2"
    assert len(piece.payload) < 275 * 1.1 * image_model.bits(stack[0]) / 8
    assert np.array_equal(kraft.decompress_array(blob, model=image_model, threads=2), stack)


def test_files_of_images_come_back_the_same(image_model, pictures):
    np.save(array := io.BytesIO(), pictures)
    with tarfile.open(fileobj=(folder := io.BytesIO()), mode="w") as archive:
        for number, image in enumerate(pictures[:20]):
            member = tarfile.TarInfo(f"{number}.png")
            member.size = len(file := saved(image, "PNG"))
            archive.addfile(member, io.BytesIO(file))
    files = [saved(pictures[0], kind) for kind in ("PNG", "PPM")]
    files += array.getvalue(), folder.getvalue(), noise(16) + pictures.tobytes()
    for file in files:
        blob = kraft.compress(file, model=image_model)
        assert len(blob) < len(kraft.compress(file))
        assert kraft.decompress(blob, model=image_model) == file
        assert kraft.explain(file, model=image_model).compressed_size == len(blob)


@pytest.mark.parametrize("shape", [(21, 24), (20, 24, 3), (200, 240), (0, 24)])
def test_other_images_do_without_the_model(image_model, shape):
    image = (np.indices(shape).sum(0) * 3).astype(np.uint8)
    blob = kraft.compress_image(image, model=image_model)
    assert Codec.BYTE_TRANSFORMER not in families(blob)
    assert np.array_equal(kraft.decompress_array(blob), image)


def test_sampling_completes_an_image(image_model, pictures):
    top = pictures[0, :10]
    whole = image_model.sample(top, temperature=0)
    assert np.array_equal(whole[:10], top)
    assert np.array_equal(whole[10:, 1:], np.array(PIXELS)[whole[10:, :-1] % 16])
    drawn = image_model.sample(top[..., None], seed=3)
    assert np.array_equal(drawn, image_model.sample(top, seed=3).reshape(IMAGE))
    assert image_model.sample(top[:0]).shape == IMAGE[:2]
    for wrong in top[:, 1:], top.astype(float), np.vstack([top] * 3), "text", top.ravel():
        with pytest.raises(kraft.ArrayError, match="top of such an image"):
            image_model.sample(wrong)
