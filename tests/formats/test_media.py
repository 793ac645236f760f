"""Sound, raw pixels, GGUF and ONNX reach their models, and are restored whatever they claim."""

import io
import struct
import wave
import zipfile

import media
import numpy as np
import pytest
from fuzzing.seeds import zipped
from pictures import photo
from PIL import Image
from weights import bytes_by_codec, matrix, safetensors, tar_of

import kraft
from kraft.formats import rasters
from kraft.models.arrays.adaptive import Adaptive
from kraft.models.piece import Codec

COLOUR, DEEP = photo(90, 121).astype("u1"), photo(90, 120, 1, 16).astype("u2")
GREY, PAIRS = COLOUR[..., :1].copy(), COLOUR[..., [0, 0, 1, 2]]
WEIGHTS = matrix(128, 256)


def compressed(data, level=6, **options):
    blob = kraft.compress(data, level, **options)
    assert kraft.decompress(blob, **options) == data
    return blob


def by_pillow(pixels, kind, **options):
    Image.fromarray(pixels.squeeze()).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


IMAGES = {
    **{
        f"{kind} by Pillow, {name}": (by_pillow(pixels, kind), pixels)
        for kind in ("TIFF", "BMP", "TGA")
        for name, pixels in (("colour", COLOUR), ("grey", GREY))
    },
    "TIFF, big-endian": (media.tiff([DEEP], ">"), DEEP),
    "BigTIFF of three pages": (media.tiff(np.split(COLOUR, 3), big=True), COLOUR),
    "a TIFF stack": (media.tiff(np.split(DEEP, 5), stack=True), DEEP),
    "TIFF in tiles": (media.tiff([DEEP], tile=10), DEEP),
    "DICOM, 4:2:2": (media.dicom(PAIRS, half_chroma=True), PAIRS),
    "DICOM without a preamble": (media.dicom(DEEP)[160:], DEEP),
    "DICOM": (media.dicom(COLOUR), COLOUR),
    "DICOM, planar": (media.dicom(COLOUR, planar=True), COLOUR),
    "DICOM, implicit": (media.dicom(DEEP, b"1.2.840.10008.1.2\0"), DEEP),
    "DICOM, big-endian": (media.dicom(DEEP, b"1.2.840.10008.1.2.2\0"), DEEP),
}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_file_costs_what_its_pixels_do(name):
    file, pixels = IMAGES[name]
    header = len(file) - pixels.nbytes
    assert len(compressed(file)) < 1.02 * len(kraft.compress_image(pixels)) + min(header, 600) + 20


@pytest.mark.parametrize("level", [1, 6])
@pytest.mark.parametrize("limit", [500, 2500, 5000])
def test_tiles_are_restored_whichever_fit_in_a_region(monkeypatch, limit, level):
    monkeypatch.setattr(rasters, "_STRIP_BYTES", limit)
    file = media.tiff([DEEP], tile=10)
    assert len(compressed(file, level)) < len(file)


def test_a_deflated_dicom_file_costs_what_a_plain_one_does():
    file = media.dicom(COLOUR, b"1.2.840.10008.1.2.1.99")
    assert len(compressed(file)) < len(compressed(media.dicom(COLOUR))) + 100


def test_a_tiff_of_floats_goes_to_the_array_model():
    heights = (DEEP / 8).astype("f4")
    assert bytes_by_codec(compressed(media.tiff([heights])))[Codec.ARRAY] == heights.nbytes


@pytest.mark.parametrize("channels", [1, 2, 5])
@pytest.mark.parametrize("width", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "write",
    [media.wav, media.aiff, lambda values, width: media.wav(values, width, ">", 0xFFFE)],
)
def test_tones_cost_little_more_than_the_noise_on_them(write, width, channels):
    """Noise of two steps takes 3.05 bits, and differences would leave nearly all of the tones."""
    values = media.chord(8000, channels, 8 * width)
    assert 8 * len(compressed(write(values, width))) < (4.5 + width / 2) * values.size


@pytest.mark.parametrize("level", [1, 3, 9])
def test_pythons_own_wav_is_found_at_any_level(level):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((2, 3, 44100, 0, "NONE", ""))
        writer.writeframes(data := media.pcm(media.chord(3000, 2, 16), 3, "<"))
    assert bytes_by_codec(compressed(file.getvalue(), level))[Codec.ARRAY] == len(data)


@pytest.mark.parametrize("size", [0, 2**31 - 1, 2**32 - 1])
def test_sound_from_a_pipe_is_found_though_its_size_is_wrong(size):
    blob = compressed(media.wav(media.chord(2000), size=size)[:-1])
    assert bytes_by_codec(blob)[Codec.ARRAY] == 1999 * 4


def test_unused_low_bits_cost_nothing():
    values = media.chord(4000)
    assert len(compressed(media.wav(values << 8, 3))) < len(compressed(media.wav(values))) + 20


def residuals_by_the_specification(planes, parameters):
    channels, size = len(planes), 16 * parameters.vectors
    series, residuals = [0.0] * (size - 1), np.empty_like(planes)
    weights, errors = np.zeros((channels, size)), np.ones(channels)
    weights[:, size - 1 - channels] = 1
    covariances, windows = np.zeros((channels, size, size)), [[] for _ in planes]
    for time, channel in np.ndindex(planes.shape[::-1]):
        lanes = sum(np.split(np.array([*series[1 - size :], 0]) * weights[channel], size // 16))
        while len(lanes) > 1:
            lanes = np.add(*np.split(lanes, 2))
        residual = residuals[channel, time] = planes[channel, time] - int(np.floor(lanes[0] + 0.5))
        series.append(float(planes[channel, time]))
        errors[channel] += (abs(residual) + 0.5 - errors[channel]) * 0.25
        windows[channel].append((np.array(series[-size:]), 1 / (errors[channel] * errors[channel])))
        if (time + 1) % parameters.interval:
            continue
        r = covariances[channel]
        r[:] = r * (1 - parameters.fading / 1024) + 2.0**-60
        for x, confidence in windows[channel][-parameters.interval :]:
            r += np.outer(x * confidence, x)
        a, v = r.copy(), np.zeros(size)
        for p in range(size - 1):
            v[p] = 1 / (max(a[p, p], 0) + r[p, p] * 2.0**-40 + parameters.ridge / 256)
            a[p + 1 :] -= np.outer(a[p, p + 1 :] * v[p], a[p])
        for p in reversed(range(size - 1)):
            weights[channel, p] = a[p, -1] * v[p]
            a[:p, -1] -= a[:p, p] * weights[channel, p]
    return residuals


@pytest.mark.parametrize("parameters", [Adaptive(2), Adaptive(3, 1, 17, 1000, 999)])
def test_adaptive_prediction_follows_its_specification(parameters):
    planes = media.chord(400, parameters.channels, 40).T.copy()
    expected = residuals_by_the_specification(planes, parameters)
    parameters.run(planes.ravel(), decoding=False)
    assert np.array_equal(planes, expected)


def test_quantised_blocks_are_coded_by_their_fields():
    file = media.gguf({"q": media.q4_0(WEIGHTS), "new": (99, (4, 8), bytes(64))}, words=20_000)
    blob = compressed(file)
    assert bytes_by_codec(blob)[Codec.FIELDS] == WEIGHTS.size // 32 * 18
    assert len(compressed(media.gguf({"q": media.q4_0(WEIGHTS)}))) < 0.91 * WEIGHTS.size // 32 * 18
    assert kraft.list_tensors(io.BytesIO(blob)) == {"q": ("Q4_0", WEIGHTS.shape)}
    with pytest.raises(kraft.ArrayError, match="Q4_0"):
        kraft.read_tensor(io.BytesIO(blob), "q")
    assert "2 fields" in str(kraft.explain(file).to_dict())


def test_a_gguf_base_spares_the_tensors_that_stayed(tmp_path):
    frozen = {"q": media.q4_0(WEIGHTS)}
    (base := tmp_path / "base").write_bytes(media.gguf(frozen))
    assert len(compressed(media.gguf(frozen, words=5), base=base)) < 400


def test_floats_cost_what_they_do_in_safetensors():
    tensors = {"raw": WEIGHTS, "listed": matrix(64, 99, 1), "constant": matrix(70, 80, 2)}
    entries = {name: (0, each.shape, each.tobytes()) for name, each in tensors.items()}
    for file in media.gguf(entries), media.onnx(*tensors.values()):
        blob = compressed(file)
        assert len(blob) < len(kraft.compress(safetensors(tensors))) + 200
        for name, values in tensors.items():
            assert np.array_equal(kraft.read_tensor(io.BytesIO(blob), name), values)


@pytest.mark.parametrize("pack", [tar_of, zipped, lambda files: zipped(files, zipfile.ZIP_STORED)])
def test_they_are_found_in_archives(pack):
    files = {
        "a": media.wav(media.chord(9000)),
        "b": media.bmp(COLOUR),
        "c": media.tga(photo(80, 80, seed=1).astype("u1")),
        "d": media.tiff([DEEP]),
        "e": media.gguf({"q": media.q4_0(WEIGHTS)}),
    }
    alone = sum(len(kraft.compress(each)) for each in files.values())
    assert len(compressed(pack(files))) < alone + 1000


@pytest.mark.parametrize("kind", media.KINDS)
def test_a_file_that_is_cut_is_restored(kind):
    file = media.small_files()[kind][0]
    for length in [*range(0, 200, 3), *range(200, len(file), 37)]:
        assert len(compressed(file[:length], 1)) < length + 30


def test_absurd_sizes_and_a_ring_of_directories_end_quickly():
    ring = bytearray(media.tiff([GREY[:9]]))
    ring[-4:] = ring[4:8]
    huge = bytearray(media.bmp(COLOUR[:9]))
    huge[22:26] = struct.pack("<i", 2**31 - 1)
    words = media.gguf({}).replace(struct.pack("<IQ", 8, 3), struct.pack("<IQ", 8, 2**63))
    for file in ring, huge, words:
        assert len(compressed(bytes(file))) < len(file) + 30
