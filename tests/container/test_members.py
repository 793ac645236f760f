"""The index of a tar's members, and reading one member."""

import contextlib
import io
import itertools
import shutil
import subprocess
import tarfile
from pathlib import PurePosixPath

import pytest
from archives import BLOCK, flipped, noise, records_of
from golden.reading import FILES, decoded
from weights import tar_of

import kraft
from kraft.api.members import read_index, scan
from kraft.container.reader import BlockDecoder
from kraft.container.resources import Resources
from kraft.encoder import members

pytestmark = pytest.mark.usefixtures("small_blocks")
TYPES = {"isreg": "file", "islnk": "hardlink", "issym": "symlink", "isdir": "directory"}
TYPES |= {"ischr": "character device", "isblk": "block device", "isfifo": "fifo"}
CONTENTS = {f"folder/{n}": noise(BLOCK // 3, n) for n in range(30)}


def as_tarfile_lists(data):
    def row(info):
        kind = next(name for test, name in TYPES.items() if getattr(info, test)())
        return info.name, kind, info.size, info.mode, int(info.mtime), info.linkname, info.offset

    with tarfile.open(fileobj=io.BytesIO(data), ignore_zeros=True, encoding="utf-8") as archive:
        return [row(info) for info in archive]


def index_of(blob):
    found = read_index(io.BytesIO(blob), Resources())
    return found and list(found)


@pytest.fixture
def decoded_blocks(monkeypatch):
    seen, decode = [], BlockDecoder.decode
    monkeypatch.setattr(BlockDecoder, "decode", lambda *x: seen.append(x[1].head) or decode(*x))
    return seen


@pytest.mark.parametrize("name", ["container-members.kft", "container-extensions.kft"])
def test_the_golden_index_says_what_tarfile_does(name):
    assert index_of((FILES / name).read_bytes()) == as_tarfile_lists(decoded(name))


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("size", [0, 1, BLOCK - 3072, BLOCK - 2048, BLOCK - 1536, 3 * BLOCK])
def test_the_index_and_a_scan_agree_with_tarfile(format, size, monkeypatch):
    monkeypatch.setattr(members, "MAX_MEMBERS", 2)
    inner = tar_of({"inner": b""})[:512]
    data = tar_of({"a" * 90 + "/" + "é" * 40: bytes(size), "b.tar": inner, "c": b""}, format)
    for own in data, data + data, data[: as_tarfile_lists(data)[-1][-1] + 1024]:
        blob = kraft.compress(own)
        assert index_of(blob) == list(scan(io.BytesIO(own))) == as_tarfile_lists(own)
        assert kraft.decompress(blob) == own


def test_names_with_dots_anywhere_are_listed():
    names = ["".join(each) for each in itertools.product("a.", "./b", ".c", "d./", "e.")]
    data = tar_of(dict.fromkeys(names, b""))
    assert [each.name for each in index_of(kraft.compress(data))] == names


@pytest.mark.skipif(not shutil.which("tar"), reason="needs tar")
@pytest.mark.parametrize("format", ["gnu", "posix", "posix --sparse-version=0.1"])
def test_a_sparse_file_has_its_own_name_and_size(format, tmp_path):
    with (tmp_path / "disk").open("wb") as file:
        for number in range(6):
            file.seek(number << 16)
            file.write(b"data")
    arguments = ["tar", "-C", tmp_path, "--format", *format.split(), "-Sc", "disk"]
    blob = kraft.compress(subprocess.run(arguments, capture_output=True, check=True).stdout)
    assert [(each.name, each.size) for each in index_of(blob)] == [("disk", (5 << 16) + 4)]
    assert kraft.open_member(io.BytesIO(blob), "disk").read() == (tmp_path / "disk").read_bytes()


def test_listing_decodes_no_block_and_a_member_only_its_own(decoded_blocks, tmp_path):
    (path := tmp_path / "a.kft").write_bytes(kraft.compress(tar_of(CONTENTS)))
    assert [each.name for each in kraft.list_members(path)] == list(CONTENTS)
    assert not decoded_blocks
    with kraft.open_member(path, "./folder/20", threads=1) as member:
        assert member.read() == CONTENTS["folder/20"]
        member.seek(-5, io.SEEK_END)
        assert member.read() == CONTENTS["folder/20"][-5:]
    assert 1 <= len(decoded_blocks) <= 3 and all(x.position > 4 * BLOCK for x in decoded_blocks)


def test_joined_archives_keep_their_indexes_and_others_are_scanned():
    data = tar_of(CONTENTS)
    blob = kraft.compress(data)
    assert index_of(blob + kraft.compress(b"") + blob) == as_tarfile_lists(data + data)
    records = records_of(blob)
    damaged = b"".join([*records[:-2], flipped(records[-2], 40), records[-1]])
    for unindexed in (kraft.compress(data[:5000]) + kraft.compress(data[5000:]), damaged):
        assert index_of(unindexed) is None
    flushed = io.BytesIO(kraft.compress(data[:5000]) + kraft.compress(data[5000:]))
    assert kraft.open_member(flushed, PurePosixPath("folder/7")).read() == CONTENTS["folder/7"]


@pytest.mark.parametrize(
    "spoil", [lambda x: x[:9000], lambda x: x[:6200], lambda x: flipped(x, 6150), lambda x: x[1:]]
)
def test_what_is_no_whole_tar_is_restored_and_has_no_index(spoil):
    blob = kraft.compress(data := spoil(tar_of(CONTENTS)))
    assert (kraft.decompress(blob), index_of(blob)) == (data, None)
    with pytest.raises(kraft.NotTarError):
        kraft.list_members(io.BytesIO(blob))


def test_a_name_leads_to_its_last_file_through_hard_links():
    archive = FILES / "container-members.kft"
    assert kraft.open_member(archive, "hard").read() == b"first"
    assert kraft.open_member(archive, "top/file").read() == b"second"
    for name, words in {"top": "is a directory", "soft": "is a symlink", "no": "is no"}.items():
        with pytest.raises(kraft.MissingMemberError, match=rf"members\.kft': '{name}' {words}"):
            kraft.open_member(archive, name)


def test_an_index_that_lies_gives_no_other_file(monkeypatch):
    pack = members.pack_table
    monkeypatch.setattr(members, "pack_table", lambda x: pack([x[0]._replace(name="harmless")]))
    with pytest.raises(kraft.NotTarError, match="differs from what was listed"):
        kraft.open_member(io.BytesIO(kraft.compress(tar_of({"other": b"x"}))), "harmless")


def test_listing_reads_as_little_of_large_members_as_of_small_ones():
    class Counting(io.BytesIO):
        taken = 0

        def read(self, size):
            self.taken += len(data := super().read(size))
            return data

    archive = Counting(kraft.compress(tar_of({"a": noise(50 * BLOCK), "b": noise(BLOCK, 1)})))
    assert len(kraft.list_members(archive)) == 2 and archive.taken < 1000


def test_no_cut_or_flipped_bit_gives_a_wrong_or_a_short_list():
    blob = kraft.compress(tar_of({"a": b"abc", "b": b""}))
    whole, decompressor = index_of(blob), kraft.Decompressor()
    assert decompressor.decompress(blob) == kraft.decompress(blob) and decompressor.eof
    for place in range(len(blob)):
        with pytest.raises(kraft.TruncatedError):
            kraft.list_members(io.BytesIO(blob[:place]))
        with contextlib.suppress(kraft.KraftError):
            assert kraft.list_members(io.BytesIO(flipped(blob, place, place % 8))) == whole
