"""Unusual but sound files are parsed to their end, and their members are named."""

import gzip
import io
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
from archives import as_array, prose
from weights import matrix, safetensors, saved, torch_zip

import kraft
from kraft.explanation.members import find_members
from kraft.formats.packed import Packed
from kraft.formats.rasters import Raster
from kraft.formats.recognise import recognise
from kraft.formats.regions import Allowance, Member, Named, events
from kraft.formats.slabs import Slab

ARRAY = saved(np.save, np.arange(500, dtype="<i4"))


def met(data):
    """The events of the parsers, checked never to go back."""
    whole, floor = Member(0, len(data), allowance=Allowance.full()), 0
    for event in events(recognise(whole), lambda peek: data[peek.start : peek.stop]):
        if not isinstance(event, Named):
            assert event.start >= floor
            floor = event.stop if isinstance(event, Slab | Raster | Packed) else event.start
        yield event


def sizes(data, kind=Slab):
    return [each.stop - each.start for each in met(data) if isinstance(each, kind)]


def members(data):
    return {name: data[start:stop] for start, stop, name in find_members(as_array(data))}


def tar_entry(name, content, kind=b"0", changes=(), after_header=b""):
    """A v7 header, with the bytes at some offsets changed."""
    header = bytearray(name.ljust(124, b"\0") + b"%011o\0" % len(content)).ljust(512, b"\0")
    for offset, value in [(148, b" " * 8 + kind), *changes]:
        header[offset : offset + len(value)] = value
    header[148:155] = b"%06o\0" % sum(header)
    return bytes(header) + after_header + content + bytes(-len(content) % 512)


EXTENTS = (b"1" * 504 + b"\1").ljust(512, b"\0") + (b"1" * 24).ljust(512, b"\0")
BEFORE_A_MEMBER = {
    "v7": b"",
    "volume label": tar_entry(b"label", b"", b"V", [(124, bytes(12))]),
    "sparse": tar_entry(b"holes", prose(700), b"S", [(257, b"ustar  \0"), (482, b"\1")], EXTENTS),
    "a name like a signature": tar_entry(b"P5 notes", b"text"),
    "another tar": tar_entry(b"first", b"text") + bytes(10_240 - 1024),
}


@pytest.mark.parametrize("before", BEFORE_A_MEMBER.values(), ids=BEFORE_A_MEMBER)
def test_each_kind_of_tar_is_followed_to_its_last_member(before):
    assert sizes(before + tar_entry(b"a.npy", ARRAY) + bytes(1024)) == [2000]


@pytest.mark.parametrize("style", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_the_members_of_a_tar_have_their_whole_names(style):
    files, file = {"deep/" * 25 + "näme.txt": b"one", "short": b"two"}, io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=style) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    assert members(file.getvalue()) == files


class Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


@pytest.mark.parametrize("size", [100, int.from_bytes(b"PK", "little")])
@pytest.mark.parametrize("zip64", [False, True])
def test_a_zip_from_a_pipe_whose_sizes_follow_the_data(size, zip64):
    files, pipe = {"first": prose(size), "a.npy": ARRAY}, Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, content in files.items():
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(content)
    assert sizes(pipe.getvalue()) == [2000]
    assert members(pipe.getvalue()) == files


def test_files_end_to_end_as_from_two_saves_or_in_a_distcp():
    import torch

    checkpoint = torch_zip(torch.from_numpy(matrix(30, 40)))
    data = ARRAY * 2 + checkpoint * 2 + safetensors({"a": matrix(9, 10)}) + ARRAY
    assert sizes(data) == [2000, 2000, 4800, 4800, 360, 2000]
    assert kraft.decompress(kraft.compress(data)) == data


@pytest.mark.parametrize("start", [b"P4 \0", b"P6\n\0", b"\x1f\x8b\x08\0"])
def test_a_safetensors_header_whose_length_spells_a_signature(start):
    header = b'{"a":{"dtype":"F32","shape":[10],"data_offsets":[0,40]}}'
    assert sizes(start + bytes(4) + header.ljust(int.from_bytes(start, "little")) + bytes(40)) == [
        40
    ]


@pytest.mark.parametrize("head", [b"P5#c\n4 5 255\n", b"P5 4#c\n5#c\n255\n", b"P5 4 5 255#c\n"])
def test_a_comment_straight_after_a_field_of_a_pnm(head):
    assert sizes(head + bytes(20), Raster) == [20]


def test_a_gzip_header_with_the_longest_extra_field_and_a_name():
    text, packer = prose(3000), zlib.compressobj(wbits=-15)
    stream = packer.compress(text) + packer.flush()
    head = b"\x1f\x8b\x08\x0c" + bytes(6) + b"\xff\xff" + b"x" * 0xFFFF + b"name\0"
    data = head + stream + struct.pack("<II", zlib.crc32(text), len(text))
    assert gzip.decompress(data) == text
    assert sizes(data, Packed) == [len(stream)]


def test_an_array_in_many_gzip_members_as_in_bgzf():
    whole = saved(np.save, np.cumsum(np.random.default_rng(0).integers(0, 99, 20_000)))
    parts = [whole[start : start + 20_015] for start in range(0, len(whole), 20_015)]
    assert len(parts[-1]) < 10
    data = b"".join(gzip.compress(each, mtime=0) for each in [*parts, b""])
    blob = kraft.compress(data)
    assert kraft.decompress(blob) == data
    assert len(blob) < len(kraft.compress(whole)) + 600
    inner = [part.model for piece in kraft.explain(data).pieces for part in piece.pieces]
    assert "array, by linear prediction" in inner
