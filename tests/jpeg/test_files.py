"""JPEG files come back exactly, and are opened as far as they make sense."""

import io
import zipfile

import numpy as np
import pytest
from archives import as_array, noise, pieces_of, prose, size_of
from fuzzing.seeds import zipped
from jpeg.files import (
    PROGRESSIVE,
    by_pillow,
    coefficients,
    segment,
    with_long_runs,
    with_thumbnail,
    written,
)
from PIL import Image
from weights import bytes_by_codec, tar_of

import kraft
from kraft import CorruptError
from kraft.formats import jpeg
from kraft.formats.packed import Packed
from kraft.formats.recognise import recognise
from kraft.formats.regions import Allowance, Member, events, result_of
from kraft.models.jpeg.strips import read_strips
from kraft.models.piece import Codec, no_progress
from kraft.support.wire import Fields
from kraft.transforms.jpeg import transform
from kraft.transforms.jpeg.markers import read_structure
from kraft.transforms.transform import Payload

ODD_SAMPLING = (3, 1), (1, 2), (1, 1)
ONE_BY_ONE = [((each,), 0, 63, 0, 0) for each in (2, 0, 1)]
FILES = {
    "4:2:0": by_pillow,
    "4:2:2, optimised": lambda: by_pillow(41, 67, subsampling=1, optimize=True),
    "4:4:4, progressive": lambda: by_pillow(subsampling=0, progressive=True),
    "restarts": lambda: by_pillow(restart_marker_blocks=1),
    "progressive restarts": lambda: by_pillow(41, 67, progressive=True, restart_marker_blocks=5),
    "many corrections": lambda: by_pillow(96, 96, "L", grain=128, quality=100, progressive=True),
    "four components": lambda: by_pillow(mode="CMYK"),
    "one row": lambda: by_pillow(1, 900),
    "16-bit quantisers": lambda: by_pillow(quality=50, qtables=[[2] * 63 + [300]]),
    "odd sampling": lambda: written(samplings=ODD_SAMPLING, restart=2),
    "4:1:1, progressive": lambda: written((20, 70), [(4, 1), (1, 1), (1, 1)], PROGRESSIVE),
    "a scan for each component": lambda: written(scans=ONE_BY_ONE),
    "padded with zeros": lambda: written(scans=PROGRESSIVE, restart=3, padding="0"),
    "short runs": lambda: written(scans=PROGRESSIVE, longest_run=1),
    "long runs": with_long_runs,
    "bytes after each scan": lambda: written(scans=PROGRESSIVE, after_scan=b"abc\xff"),
}


def split(file):
    return transform.TRANSFORM.split(as_array(file), None, no_progress)


def coded_bytes(file):
    return sum(each.stop - each.start for each in read_structure(file).scans)


def left_plain(file):
    """How many bytes of its scans the coefficients do not give."""
    _, note = split(file)
    return coded_bytes(file) - len(file) + len(Fields(note).sized("the markers"))


def opened(data, level=6):
    blob = kraft.compress(data, level)
    assert kraft.decompress(blob) == data
    return bytes_by_codec(blob).get(Codec.JPEG, 0)


def regions_in(data):
    member = Member(allowance=Allowance.full())
    found = events(recognise(member), lambda peek: data[peek.start : peek.stop])
    return [(each.start, each.stop) for each in found if isinstance(each, Packed)]


@pytest.mark.parametrize("name", FILES)
def test_every_kind_is_opened_whole(name):
    file = FILES[name]()
    assert opened(file) == len(file)
    assert left_plain(file) == (4 * len(PROGRESSIVE) if "after" in name else 0)


def test_libjpeg_reads_the_same_image_from_each_way_of_writing_it():
    files = written(), written(scans=PROGRESSIVE, restart=2), written(scans=ONE_BY_ONE)
    assert len({Image.open(io.BytesIO(each)).tobytes() for each in files}) == 1


def test_the_content_is_the_coefficients():
    planes = coefficients(32, 48, ODD_SAMPLING)
    for scans in PROGRESSIVE, ONE_BY_ONE:
        (strip,) = read_strips(split(written((32, 48), ODD_SAMPLING, scans, planes))[0], 1)
        blocks = np.zeros((len(strip.lengths), 64), int)
        blocks[np.arange(64) < strip.lengths[:, None]] = strip.values
        assert (blocks == np.concatenate([each.reshape(-1, 64) for each in planes])).all()


def test_the_runs_of_libjpeg_need_no_exceptions():
    file = FILES["many corrections"]()
    note = Fields(split(file)[1])
    note.sized("the markers")
    assert note.remaining <= 4 * len(read_structure(file).scans)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    "damage", [b"", b"\xff\xd5", b"\xff\0" * 40], ids=["cut", "marker", "ones"]
)
def test_a_file_is_plain_from_where_it_stops_making_sense(progressive, damage):
    file = by_pillow(96, 128, progressive=progressive)
    scan = read_structure(file).scans[-1]
    at = (scan.start + scan.stop) // 2
    changed = file[:at] + (damage and damage + file[at:])
    assert opened(changed) == len(changed)
    assert abs(left_plain(changed) - (len(changed) - at)) < 64


def test_so_is_one_with_odd_padding():
    file = written((64, 96), restart=12, padding="01")
    assert opened(file) == len(file)
    assert left_plain(file) == pytest.approx(coded_bytes(file) / 2, rel=0.2)


def test_every_prefix_and_flipped_byte_of_the_markers_is_restored():
    file = written((24, 32), restart=2)
    for at in range(0, read_structure(file).scans[0].start + 9, 7):
        size_of(file[:at])
        size_of(file[:at] + bytes([file[at] ^ 0x13]) + file[at + 1 :])


@pytest.mark.parametrize(
    "frame",
    [
        b"\xc9\0\x11\x08\0\x28\0\x38",
        b"\xc1\0\x11\x0c\0\x28\0\x38",
        b"\xc0\0\x11\x08\xff\xfe\xff\xfe",
    ],
    ids=["arithmetic", "12-bit", "huge"],
)
def test_an_unusual_frame_stays_plain(frame):
    file = written().replace(b"\xc0\0\x11\x08\0\x28\0\x38", frame)
    assert regions_in(written()) and not regions_in(file) and not opened(file)


def test_look_alikes_stay_plain():
    head = written()[: read_structure(written()).scans[0].start]
    for file in b"\xff\xd8\xff" + prose(3000), head + b"\xf9" * 3000, head[:2] + head[-14:] * 99:
        assert not opened(file)


def test_thumbnails_and_further_images_are_opened_and_trailing_bytes_kept():
    image, thumbnail, second = by_pillow(), by_pillow(24, 32, seed=1), by_pillow(seed=2)
    data = with_thumbnail(image, thumbnail) + second + prose(500)
    assert opened(data) == len(image) - image.index(b"\xff\xdb") + len(thumbnail) + len(second)


def test_the_parser_finds_its_own_end(monkeypatch):
    monkeypatch.setattr(jpeg, "_FIRST_PEEK", 4)
    file = by_pillow(progressive=True)
    file = file[:2] + segment(0xFE, b"\xff\xd9") + file[2:]
    data, member = b"stream" + file + noise(9999), Member(6, allowance=Allowance.full())
    end = result_of(jpeg.parse(member, recognise), lambda peek: data[peek.start : peek.stop])
    assert end == 6 + len(file)


def test_small_files_share_a_model_inside_archives():
    files = {f"{n}.jpg": by_pillow(seed=n, quality=80 + n % 3) for n in range(12)}
    assert opened(tar_of(files)) == sum(map(len, files.values()))
    assert opened(zipped(files, zipfile.ZIP_STORED)) == sum(map(len, files.values()))
    together = size_of(b"".join(files.values()))
    assert together < 0.75 * sum(map(size_of, files.values()))
    assert size_of(zipped(files)) < together + 1200


def test_files_are_opened_even_if_most_of_their_bytes_repeat_as_metadata():
    images = [by_pillow(seed=seed) for seed in range(3)]
    data = b"".join(each[:2] + segment(0xE2, noise(9000)) + each[2:] for each in images)
    assert opened(data) == sum(len(each) - len(each[: each.index(b"\xff\xdb")]) for each in images)


def test_a_large_file_is_strips_in_blocks_of_their_own(monkeypatch):
    monkeypatch.setattr(transform, "_STRIP_BYTES", 30_000)
    monkeypatch.setattr("kraft.formats.cutter._TYPED_BLOCK", 2000)
    file = by_pillow(256, 192, progressive=True)
    blob = kraft.compress(file, threads=3)
    (piece,) = pieces_of(blob)
    inner = pieces_of(bytes(Payload.read(piece.payload, piece.size).frame))
    assert [each.codec for each in inner].count(Codec.DCT) > 3
    assert blob == kraft.compress(file, threads=1) and kraft.decompress(blob, threads=3) == file


def test_the_fastest_level_and_a_spent_allowance_leave_it_packed():
    file = by_pillow()
    assert not opened(file, 1)
    member = Member(allowance=Allowance(1000))
    found = events(recognise(member), lambda peek: file[peek.start : peek.stop])
    assert not any(isinstance(each, Packed) for each in found)


def test_coefficients_that_do_not_fit_their_note_are_refused():
    content, note = split(by_pillow())
    for other in by_pillow(40, 80), by_pillow(subsampling=0), by_pillow(grain=1):
        with pytest.raises(CorruptError, match="do not fit"):
            transform.TRANSFORM.join(split(other)[0], Fields(note), 1 << 20, no_progress)
    with pytest.raises(CorruptError, match="length of a scan"):
        transform.TRANSFORM.join(content, Fields(note), 100, no_progress)


def test_explain_gives_the_cost_of_each_component():
    (outer,) = kraft.explain(by_pillow(96, 128)).pieces
    (piece,) = (each for each in outer.pieces if each.parts)
    assert [(each.name, each.rows) for each in piece.parts] == [
        ("component 1", 192),
        ("component 2", 48),
        ("component 3", 48),
    ]
    assert sum(each.bits for each in piece.parts) == pytest.approx(8 * piece.data, abs=16)
