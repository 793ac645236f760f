import errno
import json
import os
from pathlib import Path

import pytest
from archives import BLOCK, flipped, noise, prose

import kraft
from kraft.cli import targets
from kraft.cli.transfer import Transfer
from kraft.support import outputs

DATA = prose(2000) + noise(3 * BLOCK)
QUIET_SUCCESS = (0, b"", "")


@pytest.fixture
def source():
    path = Path("a")
    path.write_bytes(DATA)
    return path


def files():
    return sorted(str(path) for path in Path().rglob("*") if not path.is_dir())


def test_both_ways_keep_the_source_its_mode_and_its_times(command, source):
    source.chmod(0o640)
    os.utime(source, ns=(10**18, 10**18 + 123_456_000))
    assert command("a") == QUIET_SUCCESS
    assert Path("a.kft").read_bytes() == kraft.compress(DATA)
    source.unlink()
    assert command("-d", "a.kft") == QUIET_SUCCESS
    assert (source.stat().st_mode, source.stat().st_mtime_ns) == (0o100640, 10**18 + 123_456_000)
    assert (source.read_bytes(), files()) == (DATA, ["a", "a.kft"])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_keeps_the_owner(command, source):
    os.chown(source, 1234, 5678)
    command("a")
    assert (Path("a.kft").stat().st_uid, Path("a.kft").stat().st_gid) == (1234, 5678)


def test_another_group_gains_no_access(command, source, monkeypatch):
    def refuse(*_):
        raise PermissionError

    source.chmod(0o660)
    monkeypatch.setattr(os, "fchown", refuse)
    command("a")
    assert Path("a.kft").stat().st_mode == 0o100600


@pytest.mark.parametrize(
    ("arguments", "level"),
    [
        ("-1c a", 1),
        ("a -T2 --fast -c", 1),
        ("-9 -6 -M 4GiB -o - a", 6),
        ("-dzkc -- a", 6),
        ("-9ec a", 9),
        ("-0 --to-stdout -M50% a", 1),
        ("--uncompress -zc --memlimit=max a", 6),
    ],
)
def test_options_combine_as_in_xz(command, source, arguments, level):
    assert command(*arguments.split())[:2] == (0, kraft.compress(DATA, level))


@pytest.mark.parametrize(
    "arguments",
    [
        "--nope",
        "-T x a",
        "-M lots a",
        "-o b a a",
        "-c -o b a",
        "--json a",
        "-M0% a",
        "-M101% a",
        "-S x/y a",
        "--suffix= a",
    ],
)
def test_a_bad_command_line_exits_with_1(command, source, arguments):
    status, output, messages = command(*arguments.split())
    assert (status, output, files()) == (1, b"", ["a"])
    assert "--help" in messages


def test_another_suffix(command, source):
    Path("b.kft").write_bytes(kraft.compress(b"usual"))
    assert (command("-S", ".k", "--rm", "a"), files()) == (QUIET_SUCCESS, ["a.k", "b.kft"])
    assert command("-S.k", "a.k")[0] == 2
    assert (command("--uncompress", "--suffix=.k", "-r", "--rm", "."), files()) == (
        QUIET_SUCCESS,
        ["a", "b"],
    )
    assert source.read_bytes() == DATA


@pytest.mark.parametrize("tail", [b"", b"end"])
def test_zeros_are_restored_as_holes(command, tail):
    data = bytes(5000) + noise(9000) + bytes(1 << 21) + b"\0x" * 5000 + bytes(1 << 21) + tail
    Path("a.kft").write_bytes(kraft.compress(data[:777], 1) + kraft.compress(data[777:], 1))
    assert command("-dc", "a.kft") == (0, data, "")
    assert (command("-d", "--rm", "a.kft"), Path("a").read_bytes()) == (QUIET_SUCCESS, data)
    with Path("probe").open("wb") as probe:
        probe.truncate(len(data))
    assert Path("a").stat().st_blocks <= Path("probe").stat().st_blocks + 100


def test_nothing_is_overwritten_unasked(command, source):
    Path("a.kft").write_bytes(b"old")
    assert command("a") == (1, b"", "kraft: a: a.kft already exists; use -f to overwrite it\n")
    assert Path("a.kft").read_bytes() == b"old"
    assert command("-f", "a") == QUIET_SUCCESS
    assert kraft.decompress(Path("a.kft").read_bytes()) == DATA


def test_nor_is_a_file_that_appears_meanwhile():
    with (
        pytest.raises(FileExistsError),
        outputs.new_file(Path("b"), None, replace=False, sync=False),
    ):
        Path("b").write_bytes(b"theirs")
    assert (files(), Path("b").read_bytes()) == (["b"], b"theirs")


def test_a_failure_under_force_keeps_the_old_output(command, source):
    Path("a.kft").write_bytes(kraft.compress(DATA)[:-1])
    status, _, messages = command("-df", "--rm", "a.kft")
    assert (status, files(), source.read_bytes()) == (1, ["a", "a.kft"], DATA)
    assert messages.startswith("kraft: a.kft: the data is truncated")


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_the_output_is_never_the_input(command, source, link):
    if link:
        link(Path("a.kft"), source)
    status, _, messages = command("-f", "--rm", "a", *([] if link else ["-o", "./a"]))
    assert (status, source.read_bytes()) == (1, DATA)
    assert "the input itself" in messages


def test_a_missing_file_among_many(command, source):
    assert command("gone", "a") == (1, b"", "kraft: gone: No such file or directory\n")
    assert files() == ["a", "a.kft"]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("b.kft", "already ends in .kft"),
        ("-d a", "does not end in .kft"),
        (".", "is a folder"),
        ("pipe", "not a regular file"),
        ("--rm link", "is a link"),
        ("--rm twin", "has several"),
    ],
)
def test_skipped_files_warn_as_in_xz(command, source, arguments, reason):
    Path("b.kft").touch()
    os.mkfifo("pipe")
    Path("link").symlink_to("b.kft")
    Path("twin").hardlink_to(source)
    before = files()
    status, _, messages = command(*arguments.split())
    assert (status, files()) == (2, before)
    assert reason in messages
    assert command("-q", *arguments.split()) == (2, b"", "")


def test_devices_are_read_and_written_only_on_request(command, source):
    assert command("-c", os.devnull) == (0, kraft.compress(b""), "")
    assert command("-f", "--rm", "-o", os.devnull, "a")[0] == 0
    assert Path(os.devnull).is_char_device() and source.exists()


@pytest.mark.parametrize("data", [b"", b"\x8b", DATA], ids=len)
def test_dcf_passes_plain_data_on(command, data):
    Path("plain").write_bytes(data)
    Path("b.kft").write_bytes(kraft.compress(b"restored"))
    assert command("-dcf", "plain", "b.kft") == (0, data + b"restored", "")
    assert command("-dc", "plain")[:2] == (1, b"")


def test_rm_both_ways(command, source):
    assert (command("--rm", "a"), files()) == (QUIET_SUCCESS, ["a.kft"])
    assert (command("-d", "--rm", "a.kft"), files()) == (QUIET_SUCCESS, ["a"])
    assert source.read_bytes() == DATA


def test_rm_syncs_the_output_and_its_folder_first(command, source, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, source.exists()))
    )
    command("--rm", "a")
    assert synced == [(Path("a.kft").stat().st_ino, True), (Path().stat().st_ino, True)]


@pytest.mark.parametrize("option", ["-t", "-dc", "-l", "--salvage", "-dk"])
def test_rm_keeps_the_source_without_a_whole_output(command, option):
    Path("a.kft").write_bytes(kraft.compress(DATA))
    assert command("--rm", option, "a.kft")[0] == 0
    assert "a.kft" in files()


def full_disk(file, part):
    raise OSError(errno.ENOSPC, "No space left on device")


def faulty_disk(file, part):
    file.write(flipped(bytes(part), 0) if len(part) else b"")


@pytest.mark.parametrize("name", ["a", "a.kft"])
@pytest.mark.parametrize(("disk", "cause"), [(full_disk, "No space"), (faulty_disk, "read back")])
def test_rm_keeps_the_source_when_the_disk_fails(command, monkeypatch, name, disk, cause):
    Path(name).write_bytes(kraft.compress(DATA))
    monkeypatch.setattr(targets, "write_all", disk)
    status, _, messages = command("-z" if name == "a" else "-d", "--rm", name)
    assert (status, files()) == (1, [name])
    assert cause in messages


def test_rm_keeps_a_source_that_grows_meanwhile(command, source, monkeypatch):
    monkeypatch.setattr(Transfer, "check", lambda *_: source.write_bytes(DATA + b"late"))
    status, _, messages = command("--rm", "a")
    assert (status, source.read_bytes()) == (1, DATA + b"late")
    assert "changed while it was read" in messages


def test_folders_are_mirrored_in_the_output_folder(command):
    for name in "tree/x", "tree/deep/x", "tree/done.kft":
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(name)
    assert command("-r", "--rm", "--output-dir", "out", "tree") == QUIET_SUCCESS
    assert command("-dr", "out") == QUIET_SUCCESS
    assert Path("out/tree/deep/x").read_text() == "tree/deep/x"
    assert files() == [
        *("out/tree/deep/x", "out/tree/deep/x.kft", "out/tree/x", "out/tree/x.kft"),
        "tree/done.kft",
    ]


def test_the_links_in_a_folder_get_one_warning(command, source):
    Path("tree").mkdir()
    for name in "xyz":
        Path("tree", name).symlink_to(source.resolve())
    status, _, messages = command("-r", "tree")
    assert (status, messages.count("\n")) == (2, 1)
    assert "tree/x and 2 more: skipped, because -r follows no links" in messages


def test_two_inputs_never_share_one_output(command, source):
    Path("other").mkdir()
    Path("other/a").write_bytes(b"other")
    assert command("-f", "--rm", "--output-dir", "out", "a", "other/a")[0] == 1
    assert files() == ["other/a", "out/a.kft"]
    assert kraft.decompress(Path("out/a.kft").read_bytes()) == DATA


def test_damage(command):
    data = noise(4 * BLOCK)
    Path("a.kft").write_bytes(flipped(kraft.compress(data), 2 * BLOCK + 999))
    assert (command("-t", "a.kft")[0], command("-d", "a.kft")[0], files()) == (1, 1, ["a.kft"])
    assert command("-dc", "a.kft")[:2] == (1, data[: 2 * BLOCK])
    named = (
        f"kraft: a.kft: bytes {2 * BLOCK} to {3 * BLOCK - 1} are missing; zeros stand for them\n"
    )
    assert command("--salvage", "a.kft") == (1, b"", named)
    assert Path("a").read_bytes() == data[: 2 * BLOCK] + bytes(BLOCK) + data[3 * BLOCK :]


def test_the_memory_limit(command, source):
    status, _, messages = command("-M", "1k", "a")
    assert (status, files()) == (1, ["a"])
    assert "over the limit of 1.0 KiB" in messages


def test_listing(command):
    blob = kraft.compress(noise(3 * BLOCK)) + kraft.compress(noise(100))
    Path("a.kft").write_bytes(blob)
    Path("cut.kft").write_bytes(blob[:-1])
    status, output, messages = command("-l", "--json", "a.kft", "cut.kft")
    sizes = {"compressed_size": len(blob), "original_size": 3 * BLOCK + 100}
    marks = {"lossy": False, "holds_model": False, "needs_base": False, "needs_model": None}
    assert json.loads(output) == [{"name": "a.kft", "frames": 2, "blocks": 4, **sizes, **marks}]
    assert status == 1 and "cut.kft: the data is truncated" in messages
    assert command("-l", "a.kft", "a.kft")[1].decode().splitlines() == [
        "Frames  Blocks  Compressed    Original  Ratio  Name",
        "     2       4    48.3 KiB    48.1 KiB  1.003  a.kft",
        "     2       4    48.3 KiB    48.1 KiB  1.003  a.kft",
        "     4       8    96.5 KiB    96.2 KiB  1.003  (2 files)",
    ]


def test_odd_names_work_and_stay_text(command):
    name = os.fsdecode(b"-\x1b[31m\n\xff[bold]")
    Path(name).write_bytes(b"x")
    shown = r"-\x1b[31m\n\udcff[bold]"
    assert shown + ": 1 B to " in command("-v", "--", name)[2]
    assert shown in command("-l", "--", name + ".kft")[1].decode()
