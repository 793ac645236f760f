"""Gzip files and zip members, opened so that their content gets its own model."""

import contextlib
import gzip
import io
import random
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
from archives import flipped, forged, noise, prose, size_of
from pictures import photo, png

import kraft
from kraft.container.frames import read_records
from kraft.container.records import CHECK_BYTES
from kraft.container.transport import MemoryInput
from kraft.formats import deflated, regions
from kraft.models.piece import Codec
from kraft.support.wire import Fields, varints
from kraft.transforms.deflate import reconstruction

TEXT = prose(100_000)


class Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


def zipped(members, file_type=io.BytesIO):
    with zipfile.ZipFile(file := file_type(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, member in enumerate(members):
            archive.writestr(zipfile.ZipInfo(f"{number}"), member, zipfile.ZIP_DEFLATED)
    return file.getvalue()


@pytest.fixture
def described(monkeypatch):
    """The size of each content for which a record is made."""
    sizes, describe = [], reconstruction.describe

    def spy(stream, content, *rest, **options):
        sizes.append(len(content))
        return describe(stream, content, *rest, **options)

    monkeypatch.setattr(reconstruction, "describe", spy)
    return sizes


@pytest.mark.parametrize("level", [1, 6, 9])
def test_a_gz_costs_about_what_its_text_does(level):
    assert size_of(gzip.compress(TEXT, level)) < size_of(TEXT) + 100


def test_every_field_of_a_gzip_header_and_what_follows_the_file():
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\3\0abc" + b"name\0" + b"comment\0" + b"CC"
    assert (
        size_of(header + gzip.compress(TEXT)[10:-8] + b"wrong sum and junk") < size_of(TEXT) + 120
    )


def test_the_members_of_a_gz_share_a_model():
    file = b"".join(
        gzip.compress(TEXT[at : at + 5000], mtime=0) for at in range(0, len(TEXT), 5000)
    )
    assert size_of(file + gzip.compress(b"")) < 1.05 * size_of(TEXT)


@pytest.mark.parametrize("file_type", [io.BytesIO, Pipe])
def test_zip_members_share_a_model(file_type):
    members = [TEXT[at : at + 5000] for at in range(0, len(TEXT), 5000)]
    assert size_of(zipped([*members, b""], file_type)) < 1.1 * size_of(TEXT)


def test_an_npz_gets_the_model_for_arrays():
    array = np.cumsum(np.frombuffer(noise(20_000), np.int8), dtype=np.int64) / 100
    np.savez_compressed(file := io.BytesIO(), array)
    assert size_of(file.getvalue()) < len(kraft.compress_array(array)) + 300


def test_images_in_a_tar_gz_and_in_a_zip_get_the_pixel_model():
    picture = png(photo(100, 100))
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as tar:
        info = tarfile.TarInfo("a.png")
        info.size = len(picture)
        tar.addfile(info, io.BytesIO(picture))
    assert size_of(file.getvalue()) < size_of(picture) + 400
    assert size_of(zipped([picture])) < size_of(picture) + 400


def test_the_bytes_do_not_depend_on_how_they_arrive():
    file = zipped([TEXT, png(photo(50, 50)), gzip.compress(TEXT[::-1])], Pipe)
    compressor = kraft.Compressor()
    parts = [compressor.compress(file[at : at + 999]) for at in range(0, len(file), 999)]
    assert b"".join(parts) + compressor.flush() == kraft.compress(file)


def test_level_one_and_packed_content_are_left_alone(described):
    size_of(gzip.compress(TEXT), 1)
    size_of(zipped([TEXT]), 1)
    size_of(zipped([noise(50_000)]))
    assert not described


@pytest.mark.parametrize("level", [1, 6])
def test_a_stream_past_the_limit_is_opened_in_parts(monkeypatch, described, level):
    monkeypatch.setattr(deflated, "MAX_UNPACKED", 250_000)
    monkeypatch.setattr(deflated, "_PART_CONTENT", 100_000)
    text, packer = prose(400_000), zlib.compressobj(level, wbits=31, memLevel=2)
    file = packer.compress(text) + packer.flush()
    assert size_of(file) < 0.9 * size_of(file, 1)
    assert len(described) > 2
    assert sum(described) == len(text) + (len(described) - 1) * 32768


def test_bombs_stay_packed(monkeypatch, described):
    monkeypatch.setattr(regions, "MAX_UNPACKED", 1 << 20)
    size_of(gzip.compress(bytes(20 << 20)))
    size_of(png(np.zeros((3000, 3000, 1), np.uint8), 0))
    assert not described
    bomb = zipped([bytes([number]) * 900_000 for number in range(50)])
    size_of(bomb)
    assert 0 < sum(described) <= (1 << 20) + regions.UNPACKED_PER_BYTE * len(bomb)


def test_only_two_layers_are_opened(described):
    file = TEXT[:5000]
    for _ in range(30):
        file = gzip.compress(file + bytes(500))
    size_of(file)
    assert len(described) == 2


def test_fuzzed_files_are_restored():
    draw = random.Random(0)
    for file in gzip.compress(TEXT[:900], mtime=0), zipped([TEXT[:500]] * 2, Pipe):
        places = [*range(40), *(draw.randrange(len(file)) for _ in range(40))]
        for place in places:
            for each in file[:place], file[: -place - 1], flipped(file, place, draw.randrange(8)):
                assert size_of(each, 2) <= len(each) + 30


def piece_for(content, note, codec):
    """A packed piece, with an inner frame that is sound whatever the note says."""
    notes = varints(len(content), len(note)) + note
    return varints(2, codec, len(content), len(notes)) + kraft.compress(content + notes, 1)


def test_fuzzed_notes_give_the_file_or_an_error():
    file, draw = png(photo(30, 41, 1, 4), 3, 4, True), random.Random(1)
    (record,) = read_records(MemoryInput(kraft.compress(file)).read)
    fields = Fields(record.body)
    assert bytes(fields.take(CHECK_BYTES + 2)[CHECK_BYTES:]) == varints(2, Codec.PNG)
    size, _ = fields.number("contents", 0, 9999), fields.number("notes", 0, 9999)
    joined = kraft.decompress(fields.rest())
    notes = Fields(joined[size:])
    pixels, _ = joined[: notes.number("content", size, size)], notes.number("note", 0, 9999)
    note = bytes(notes.rest())
    assert kraft.decompress(forged(file, piece_for(pixels, note, Codec.PNG))) == file
    for index in range(len(note)):
        for damaged in note[:index], flipped(note, index, draw.randrange(8)):
            with contextlib.suppress(kraft.KraftError):
                assert kraft.decompress(forged(file, piece_for(pixels, damaged, Codec.PNG))) == file


def test_forged_pieces_are_refused():
    piece = varints(2, Codec.DEFLATE, 1 << 28, 1) + kraft.compress(b"x")
    with pytest.raises(kraft.CorruptError, match="size of the contents"):
        kraft.decompress(forged(b"x", piece))
    absurd = forged(bytes(50_000), piece)
    with pytest.raises(kraft.LimitError):
        kraft.decompress(absurd, memory_limit=1 << 26)
    with pytest.raises(kraft.CorruptError, match="unsound"):
        kraft.decompress(absurd)
    blob = kraft.compress(b"ab")
    for _ in range(50):
        blob = forged(b"ab", varints(2, Codec.DEFLATE, 1, 1) + blob)
    with pytest.raises(kraft.CorruptError, match="nest"):
        kraft.decompress(blob)
