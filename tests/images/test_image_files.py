"""`compress_image`, PNG and PNM, through the public calls."""

import io
import random
import struct
import zlib

import numpy as np
import pytest
from archives import flipped, noise, prose, records_of, size_of
from pictures import CHANNELS, chunk, photo, png, random_bytes, scanlines, screenshot
from PIL import Image, PngImagePlugin
from weights import tar_of

import kraft
from kraft.formats import rasters
from kraft.transforms.png import rows as png_rows
from kraft.transforms.png.header import Header

PHOTO = photo(60, 80)
ROWS = scanlines(PHOTO)
DATA = zlib.compress(ROWS)
KINDS = [(kind, depth) for kind in (0, 3) for depth in (1, 2, 4, 8)]
KINDS += [(0, 16), *((kind, depth) for kind in (2, 4, 6) for depth in (8, 16))]


def image_size(image, level=6):
    blob = kraft.compress_image(image, level)
    restored = kraft.decompress_array(blob)
    assert (restored.dtype, restored.shape, restored.tobytes()) == (
        image.dtype,
        image.shape,
        image.tobytes(),
    )
    return len(blob)


def saved(image, kind="png", **options):
    Image.fromarray(image).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def as_tar(files):
    return tar_of({f"{number}.png": file for number, file in enumerate(files)})


@pytest.mark.parametrize("level", range(3, 10))
def test_the_pixel_model_beats_png(level):
    for image in PHOTO, screenshot(160, 320):
        assert image_size(image, level) < 0.7 * len(saved(image, optimize=True))


@pytest.mark.parametrize("dtype", ["u1", "i1", "<u2", ">u2", "<i2", ">i2"])
def test_integer_types_cost_alike(dtype):
    image = PHOTO.astype(int) - 128 * ("i" in dtype)
    assert image_size(image.astype(dtype)) < 1.1 * image_size(PHOTO)


@pytest.mark.parametrize(
    "image",
    [
        PHOTO[..., 0],
        PHOTO[..., :1],
        PHOTO[..., 0] > 100,
        PHOTO[::-1, ::2, ::-1],
        np.asfortranarray(PHOTO),
        PHOTO[:1, :1],
        PHOTO[:1],
        PHOTO[:, :1],
        PHOTO[:0],
        np.dstack([PHOTO, np.where(PHOTO[..., 0] > 100, 0, 255).astype(np.uint8)]),
        np.dstack([PHOTO, PHOTO]),
        PHOTO / np.float32(255),
        PHOTO.astype(np.int64),
        random_bytes((50, 50, 3)),
    ],
    ids=lambda image: f"{image.dtype}{image.shape}",
)
def test_any_image_is_restored(image):
    assert image_size(image) < image.nbytes + 100


@pytest.mark.parametrize("shape", [(), (9,), (2, 9, 9, 3)])
def test_other_shapes_are_refused_by_name(shape):
    with pytest.raises(kraft.ArrayError, match=r"\(height, width\).*compress_array"):
        kraft.compress_image(np.zeros(shape, np.uint8))


@pytest.mark.usefixtures("small_blocks")
def test_strips_give_the_same_bytes_on_any_threads(monkeypatch):
    monkeypatch.setattr(rasters, "_STRIP_BYTES", 20_000)
    image = photo(150, 150)
    blob, file = kraft.compress_image(image, threads=1), saved(image)
    assert len(records_of(blob)) > 4
    assert kraft.compress_image(image, threads=3) == blob
    assert np.array_equal(kraft.decompress_array(blob, threads=3), image)
    assert kraft.compress(file, threads=3) == kraft.compress(file, threads=1)
    assert kraft.decompress(kraft.compress(file), threads=3) == file


@pytest.mark.parametrize(("colour_type", "depth"), KINDS)
@pytest.mark.parametrize("interlaced", [False, True])
def test_every_kind_of_png_is_opened(colour_type, depth, interlaced):
    samples = photo(70, 93, CHANNELS[colour_type], depth)
    file = png(samples, colour_type, depth, interlaced)
    assert Image.open(io.BytesIO(file)).load() is not None
    pixels, _ = png_rows.to_pixels(
        Header.read(file[16:29]),
        (b"", b""),
        np.frombuffer(scanlines(samples, depth, interlaced), np.uint8),
    )
    assert pixels.tobytes() == samples.astype(samples.dtype.newbyteorder(">")).tobytes()
    assert size_of(file) <= size_of(file, 1)
    if colour_type != 3 and depth > 2:
        assert size_of(file) < 0.9 * len(file)


@pytest.mark.parametrize("shape", [(1, 1), (1, 200), (200, 1), (2, 3), (9, 9)])
def test_tiny_pngs(shape):
    files = [
        png(photo(*shape, CHANNELS[kind], depth), kind, depth, interlaced)
        for kind, depth in KINDS
        for interlaced in (False, True)
    ]
    assert size_of(as_tar(files)) < sum(map(len, files)) + 1000


QUIRKS = {
    "text, ICC and unknown chunks": png(
        PHOTO,
        before=chunk(b"iCCP", b"a\0\0" + zlib.compress(b"profile"))
        + chunk(b"tEXt", b"Title\0\xe9"),
        after=chunk(b"prVt", bytes(30)) * 2,
    ),
    "split data": png(
        PHOTO,
        data=b"".join(
            chunk(b"IDAT", DATA[a:b]) for a, b in [(0, 1), (1, 1), (1, 900), (900, -2), (-2, None)]
        ),
    ),
    "even chunks": png(
        PHOTO, data=b"".join(chunk(b"IDAT", DATA[at : at + 16]) for at in range(0, len(DATA), 16))
    ),
    "a chunk amid the data": png(
        PHOTO, data=chunk(b"IDAT", DATA[:99]) + chunk(b"tEXt") + chunk(b"IDAT", DATA[99:])
    ),
    "trailing bytes": png(PHOTO) + b"and more",
    "a bad CRC": png(PHOTO, data=chunk(b"IDAT", DATA, fault=5), after=chunk(b"tIME", bytes(7), 1)),
    "a bad Adler sum": png(PHOTO, data=chunk(b"IDAT", DATA[:-4] + b"oops")),
    "no Adler sum": png(PHOTO, data=chunk(b"IDAT", DATA[:-4])),
    "bytes after the stream": png(PHOTO, data=chunk(b"IDAT", DATA + b"spare")),
    "stored rows": png(PHOTO, data=chunk(b"IDAT", zlib.compress(ROWS, 0))),
    "a suggested palette": png(PHOTO, before=chunk(b"PLTE", b"1234")),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_quirk_costs_only_its_own_bytes(quirk):
    assert size_of(QUIRKS[quirk]) < size_of(png(PHOTO)) + 130


def test_a_palette_costs_what_its_colours_do():
    image = Image.fromarray(photo(100, 100)).quantize(200)
    image.save(file := io.BytesIO(), "png")
    assert size_of(file.getvalue()) < image_size(np.array(image.convert("RGB"))) + 800


def test_spare_bits_and_indices_past_the_palette_are_kept():
    samples = photo(150, 151, 1, 4)
    data = chunk(b"IDAT", zlib.compress(scanlines(samples, 4, spare=1)))
    file = png(
        samples, 0, 4, data=data, before=chunk(b"PLTE", bytes(range(9))) + chunk(b"tRNS", b"\1")
    )
    as_palette = file[:25] + b"\3" + file[26:]
    assert size_of(as_palette) < 0.8 * len(file)


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"compress_level": 1}])
def test_pillow_files_cost_little_more_than_their_pixels(options):
    (text := PngImagePlugin.PngInfo()).add_text("Author", "nobody")
    image = photo(200, 200)
    assert size_of(saved(image, pnginfo=text, **options)) < image_size(image) + 200


def test_small_images_in_a_tar_share_a_model():
    files = [saved(screenshot(32, 64, seed)) for seed in range(40)]
    assert size_of(as_tar(files)) < 0.4 * sum(map(size_of, files))


def test_level_one_unpacks_nothing():
    assert size_of(png(PHOTO), 1) > 0.95 * len(png(PHOTO))


BROKEN = {
    "only a signature": png(PHOTO)[:8] + prose(2000),
    "too few rows": png(PHOTO, data=chunk(b"IDAT", zlib.compress(ROWS[:-1]))),
    "too many rows": png(PHOTO, data=chunk(b"IDAT", zlib.compress(ROWS + bytes(1 << 22)))),
    "an unknown filter": png(PHOTO, data=chunk(b"IDAT", zlib.compress(b"\7" + ROWS[1:]))),
    "no data": png(PHOTO, data=b""),
    "noise for data": png(PHOTO, data=chunk(b"IDAT", noise(500))),
    "an absurd size": png(PHOTO)[:16] + struct.pack(">II", 2**31 - 1, 2**31 - 1) + png(PHOTO)[24:],
    "no width": png(PHOTO)[:16] + bytes(4) + png(PHOTO)[20:],
    "an endless chunk": png(PHOTO, before=b"\xff\xff\xff\xfftEXt"),
    "a PNM that is cut short": b"P6 80 60 255\n" + PHOTO.tobytes()[:-1],
    "an absurd PNM": b"P5 999999999 999999999 255\n" + prose(300),
    "an empty PNM": b"P5 0 0 255\n",
    "text that starts like a PNM": b"P4 is a language " + b"# " * 3000,
}


@pytest.mark.parametrize("fault", BROKEN)
def test_what_only_looks_like_an_image_is_plain_bytes(fault):
    assert size_of(BROKEN[fault]) <= len(BROKEN[fault]) + 30


@pytest.mark.parametrize(
    "file",
    [
        png(photo(12, 21, 1, 2), 3, 2, True),
        png(PHOTO[:12, :20]),
        b"P5\n#c\n20 9\n255\n" + PHOTO[:9, :20, 0].tobytes(),
    ],
    ids=["palette", "colour", "pgm"],
)
def test_fuzzed_files_are_restored(file):
    draw = random.Random(0)
    cuts = [file[:end] for end in [*range(40), *range(len(file) - 20, len(file))]]
    places = [*range(45), *(draw.randrange(len(file)) for _ in range(60))]
    damaged = cuts + [flipped(file, place, draw.randrange(8)) for place in places]
    for each in damaged:
        assert size_of(each, 2) <= len(each) + 30


@pytest.mark.parametrize(
    ("header", "image"),
    [
        (b"P6\n80 60\n255\n", PHOTO),
        (b"P6\r\n# a comment\r\n80\t60 #another\n 255\n", PHOTO),
        (b"P5 80 60 65535 ", photo(60, 80, 1, 16).astype(">u2")),
        (
            b"P7\nWIDTH 80\nHEIGHT 60\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n",
            photo(60, 80, 4),
        ),
    ],
)
def test_pnm_costs_what_its_pixels_do(header, image):
    file = header + image.tobytes()
    assert size_of(file) < image_size(image) + len(header) + 20
    assert size_of(file + header + image[::-1].tobytes()) < 2 * size_of(file)


def test_pbm_is_coded_by_its_bits():
    page = np.roll(screenshot(320, 640)[:, :635, 0] > 128, 3, axis=1)
    file = saved(page, "ppm")
    assert file.startswith(b"P4")
    assert size_of(file) < 1.1 * image_size(page)
