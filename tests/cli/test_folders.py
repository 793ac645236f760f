"""`-a`, `-l --members` and `-x`."""

import io
import json
import lzma
import os
import random
import shutil
import socket
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest
from archives import BLOCK, blocks_of, flipped, noise, prose, records_of
from processes import COMMAND, ENVIRONMENT, finish, start
from weights import tar_of

import kraft
from kraft.cli import archiving
from kraft.encoder.members import MemberIndex
from kraft.encoder.writer import FrameWriter

ODD_NAMES = ["two\nlines", "\x1b[2J", "-rf", "é" * 100, os.fsdecode(b"\xff\xfe"), "12 path=x\n"]


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def make(files, top="tree"):
    for name, data in files.items():
        (path := Path(top, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def state_of(top):
    def describe(path):
        status = path.lstat()
        data = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        return status.st_mode, status.st_mtime_ns // 10**9, path.is_dir() or status.st_nlink, data

    return {
        str(path.relative_to(top)): describe(path) for path in [Path(top), *Path(top).rglob("*")]
    }


@pytest.fixture
def tree():
    make({name: name.encode(errors="ignore") for name in ODD_NAMES})
    make({"a/x.py": prose(900), "a/y.txt": b"", "a.b/z.py": noise(2 * BLOCK), "a/b/w.py": b"w"})
    make({"private/key.py": b"secret", "private/in/key.txt": b"more", "fixed/f.py": b"f"})
    Path("tree/a/empty").mkdir()
    Path("tree/a/link").symlink_to("../a.b/z.py")
    Path("tree/dangling").symlink_to("n" * 200)
    Path("tree/hard.txt").hardlink_to("tree/a/x.py")
    for name, mode in {"private": 0o700, "fixed": 0o555, "a/x.py": 0o750, "-rf": 0o400}.items():
        Path("tree", name).chmod(mode)
    for number, path in enumerate([Path("tree"), *Path("tree").rglob("*")]):
        os.utime(path, (0, (number - 2) * 10**8 + 0.5), follow_symlinks=False)
    return state_of("tree")


def test_a_folder_comes_back_with_its_modes_times_links_and_names(command, tree):
    assert command("-a", "tree") == (0, b"", "")
    assert command("-x", "tree.tar.kft", "--output-dir", "out") == (0, b"", "")
    assert state_of("out/tree") == tree
    assert stat.S_IMODE(Path("tree.tar.kft").stat().st_mode) == 0o600


@pytest.mark.skipif(not shutil.which("tar"), reason="needs tar")
def test_tar_reads_it_too(command, tree):
    command("-a", "tree/")
    Path("out").mkdir()
    arguments = ["tar", "-I", " ".join(COMMAND), "-C", "out", "-xf", "tree.tar.kft"]
    subprocess.run(arguments, env=ENVIRONMENT, check=True, capture_output=True)
    assert state_of("out/tree") == tree
    names = [each.name for each in kraft.list_members("tree.tar.kft")]
    assert names.index("tree/private") < names.index("tree/private/in/key.txt")


def test_the_listing_is_safe_for_a_terminal_and_exact_as_json(command, tree):
    command("-a", "tree")
    status, table, _ = command("-l", "--members", "tree.tar.kft")
    assert (status, table.count(b"\n"), b"\x1b" in table) == (0, len(tree), False)
    assert b"  tree/a/link -> ../a.b/z.py\n" in table and b"\n-rwxr-x---          900 " in table
    listed = json.loads(command("-l", "--members", "--json", "tree.tar.kft", "missing")[1])
    assert listed == [
        {"archive": "tree.tar.kft"} | each._asdict() for each in kraft.list_members("tree.tar.kft")
    ]
    assert {os.path.relpath(each["name"], "tree") for each in listed} == set(tree)


def test_listing_loads_no_kernel(command, tree):
    command("-a", "tree")
    lister = start("-l", "--members", "tree.tar.kft", env={"PYTHONPROFILEIMPORTTIME": "1"})
    status, output, imports = finish(lister)
    assert (status, b"tree/a/x.py" in output, "numba" in imports) == (0, True, False)


def test_alike_files_adjoin_and_equal_ones_are_stored_once_at_any_distance(command):
    large, small = noise(9 * BLOCK + 7), noise(1500, 1)
    make({"a/1.bin": large, "b/2.so.1": noise(7 * BLOCK, 2), "c/3.old": large, "d/4.so": b"so"})
    make({"e/5.a": small, "f/6.z": small, "private/7": large, "private/8": small})
    make({"g/9.old": large[: 4 * BLOCK] + b"!" + large[4 * BLOCK + 1 :]})
    Path("tree/private").chmod(0o700)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(archiving, "_CHUNK", 5000)
        assert command("-a", "tree")[0] == 0
    assert Path("tree.tar.kft").stat().st_size < 16 * BLOCK + 1500 + 5000 + 7000
    names = [Path(each.name).name for each in kraft.list_members("tree.tar.kft") if each.size]
    assert names == ["5.a", "6.z", "1.bin", "3.old", "9.old", "2.so.1", "4.so", "8", "7"]
    assert kraft.open_member("tree.tar.kft", "tree/private/7").read() == large
    assert command("-x", "tree.tar.kft", "--output-dir", "out")[0] == 0
    assert state_of("out/tree") == state_of("tree")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda: os.truncate("tree/a", 10), "tree/a: it was cut short"),
        (lambda: Path("tree/a").write_bytes(noise(4 * BLOCK)), "tree/a: it changed"),
        (lambda: Path("tree/b").chmod(0o600), "tree/b: it became private"),
        (lambda: Path("tree/b").unlink(), "tree/b: No such file"),
        (lambda: (Path("tree/b").unlink(), os.mkfifo("tree/b")), "tree/b: it was replaced"),
        (lambda: (Path("tree/b").unlink(), Path("tree/b").symlink_to("c")), "tree/b: Too many"),
    ],
)
def test_a_file_that_changes_or_cannot_be_read_is_named(command, monkeypatch, change, words):
    make({"a": noise(3 * BLOCK), "b": b"b", "c": b"c"})
    write, changes = FrameWriter.write, [change]

    def write_and_change(writer, data):
        write(writer, data)
        if len(data) == BLOCK and changes:
            changes.pop()()

    monkeypatch.setattr(archiving, "_CHUNK", BLOCK)
    monkeypatch.setattr(FrameWriter, "write", write_and_change)
    status, _, messages = command("-a", "tree")
    assert (status, words in messages, messages.count("\n")) == (1, True, 1)
    assert kraft.open_member("tree.tar.kft", "tree/c").read() == b"c"


def test_a_source_tree_beats_a_plain_tar_and_its_index_is_under_a_fiftieth(command):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(kraft.__file__).parent / "models", "tree", ignore=ignore)
    paths = sorted(Path("tree").rglob("*"))
    random.Random(0).shuffle(paths)  # tar takes them as the file system lists them.
    with tarfile.open("plain", "w", format=tarfile.GNU_FORMAT) as plain:
        for path in paths:
            plain.add(path, recursive=False)
    with blocks_of(1 << 24, 1 << 26):
        ours, piped = command("-ac", "tree")[1], command("-c", "plain")[1]
    assert len(ours) < len(piped) < len(lzma.compress(Path("plain").read_bytes()))
    assert len(records_of(ours)[-2]) < 0.02 * len(ours)


def test_threads_change_nothing(command, tree):
    assert command("-ac", "-T1", "tree") == command("-ac", "-T4", "tree")


def test_an_archive_inside_its_folder_and_a_socket_are_left_out(command):
    make({"a": b"a"})
    assert command("-a", "tree", "-o", "tree/own.kft")[0] == 0
    assert stat.S_IMODE(Path("tree/own.kft").stat().st_mode) == 0o644
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("tree/socket")
    status, _, messages = command("-af", "tree", "-o", "tree/own.kft")
    assert status == 2 and "tree/socket: skipped" in messages
    assert [each.name for each in kraft.list_members("tree/own.kft")] == ["tree", "tree/a"]


def test_the_current_folder_has_its_archive_beside_it(command, monkeypatch):
    make({"a": b"a"})
    monkeypatch.chdir("tree")
    assert command("-a", ".")[0] == 0
    assert command("-xc", "../tree.tar.kft", "tree/a")[:2] == (0, b"a")


def test_nightly_folders_form_a_chain(command):
    make({"large": noise(5 * BLOCK)})
    chain = []
    for night in range(3):
        make({str(night): noise(500, night + 1)})
        assert command("-a", "tree", "-o", f"{night}.kft", *chain)[0] == 0
        chain = ["--base", f"{night}.kft", *chain]
    assert Path("2.kft").stat().st_size < 2000
    assert command("-l", "--members", "2.kft")[0] == 0
    status, _, messages = command("-x", "2.kft", *chain[2:4], "--output-dir", "out")
    assert (status, messages.count("\n"), "the base '1.kft'" in messages) == (1, 1, True)
    assert command("-x", "2.kft", *chain[2:], "--output-dir", "out2")[0] == 0
    assert state_of("out2/tree") == state_of("tree")


def test_members_are_chosen_by_file_or_by_folder(command, tree):
    command("-a", "tree")
    wanted = "./tree/private/in/", "tree/hard.txt", "tree/a/x"
    status, _, messages = command("-x", "tree.tar.kft", *wanted, "--output-dir", "out")
    assert (status, messages.count("\n"), "tree/a/x: there is no such" in messages) == (1, 1, True)
    found = state_of("out/tree")
    assert sorted(found) == [".", "hard.txt", "private", "private/in", "private/in/key.txt"]
    assert (found["private"], found["hard.txt"][3]) == (tree["private"], prose(900))


def archive_of(*members):
    stored = io.BytesIO()
    with tarfile.open(fileobj=stored, mode="w") as archive:
        for name, kind, value in members:
            info = tarfile.TarInfo(name)
            info.type, info.mode = kind, 0o6755
            info.size, info.linkname = (len(value), "") if kind == FILE else (0, value)
            archive.addfile(info, io.BytesIO(value) if kind == FILE else None)
    Path("a.kft").write_bytes(kraft.compress(stored.getvalue()))
    return "a.kft"


FILE, HARD, SOFT, FOLDER = tarfile.REGTYPE, tarfile.LNKTYPE, tarfile.SYMTYPE, tarfile.DIRTYPE


@pytest.mark.parametrize(
    "members",
    [
        [("../bad", FILE, b"x")],
        [("a/../../bad", FILE, b"x")],
        [("bad", SOFT, "..")],
        [("bad", SOFT, "/")],
        [("bad/.", SOFT, "..")],
        [("bad", HARD, "../outside")],
        [("bad", HARD, "there")],
        [("here", SOFT, "."), ("here/bad", FILE, b"")],
        [("here", SOFT, "."), ("bad", SOFT, "here/..")],
        [("deep/link", SOFT, "../good"), ("bad", HARD, "deep/link")],
        [("way-out/bad", FILE, b"x")],
        [("way-out/bad", FOLDER, "")],
        [("bad", tarfile.CHRTYPE, "")],
        [("bad", tarfile.FIFOTYPE, "")],
        [("bad" + "/a" * 20_000, FILE, b"")],
    ],
)
def test_nothing_is_written_outside_the_target(command, members):
    make({"outside": b"mine", "out/there": b"mine"}, "top")
    Path("top/out/way-out").symlink_to("..")
    archive = archive_of(*members, ("/good", FILE, b"good"))
    status, _, messages = command("-xf", archive, "--output-dir", "top/out")
    assert (status, messages.count("\n"), members[-1][0] in messages) == (1, 1, True)
    assert sorted(path.name for path in Path("top").iterdir()) == ["out", "outside"]
    assert Path("top/outside").stat().st_nlink == Path("top/out/there").stat().st_nlink == 1
    assert not os.path.lexists("top/out/bad")
    assert state_of("top/out")["good"] == (0o100755, 0, 1, b"good")


@pytest.mark.parametrize("target", ["later/..", "later/way-out", "a/../later/../a"])
def test_a_later_link_cannot_turn_an_earlier_one_outward(command, target):
    Path("out").mkdir()
    Path("out/way-out").symlink_to("..")
    members = ("a/b", FILE, b""), ("bad", SOFT, target), ("later", SOFT, ".")
    archive = archive_of(*members, ("a/good", SOFT, "../a/../later"))
    status, _, messages = command("-x", archive, "--output-dir", "out")
    assert (status, messages.count("\n"), "bad" in messages) == (1, 1, True)
    assert (os.path.lexists("out/bad"), Path("out/a/good").samefile("out")) == (False, True)


def test_a_cut_tar_leaves_no_link_that_leads_out(command):
    Path("way-out").symlink_to("..")
    archive = Path(archive_of(("bad", SOFT, "later/way-out"), ("later", SOFT, ".")))
    archive.write_bytes(kraft.compress(kraft.decompress(archive.read_bytes())[:1100]))
    status, _, messages = command("-x", archive.name)
    assert (status, "bad: refused" in messages, "cut short" in messages) == (1, True, True)
    assert [os.path.lexists(each) for each in ("bad", "later", "way-out")] == [False, True, True]


def test_nothing_is_replaced_without_force_and_never_the_archive(command):
    make({"old": b"old", "outside": b"old"}, ".")
    Path("link").symlink_to("outside")
    names = "old", "link", "a.kft", "new"
    archive = archive_of(("new", FILE, b"first"), *((name, FILE, b"new") for name in names))
    status, _, messages = command("-x", archive)
    assert (status, messages.count("use -f")) == (1, 3)
    assert [Path(each).read_bytes() for each in ("old", "new")] == [b"old", b"new"]
    status, _, messages = command("-xf", archive)
    assert (status, messages.count("\n"), "the archive itself" in messages) == (1, 1, True)
    assert [Path(x).read_bytes() for x in ("old", "link", "outside")] == [b"new", b"new", b"old"]


FILES = {f"f{n:02}": noise(BLOCK // 4 - 512, n) for n in range(20)}
"""Four to a block."""


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("block", [0, 2])
@pytest.mark.parametrize("place", [1, 999])
def test_damage_takes_only_the_members_that_it_hit(command, monkeypatch, indexed, block, place):
    if not indexed:
        monkeypatch.setattr(MemberIndex, "covers", lambda *_: False)
    lost = list(FILES)[4 * block : 4 * block + 4]
    # A later block copies from the damaged one.
    files = FILES | {"f13": FILES["f13"][:99] + FILES[lost[1]][99:-99] + FILES["f13"][-99:]}
    records = records_of(kraft.compress(tar_of(files)))
    records[block] = flipped(records[block], place)
    Path("a.kft").write_bytes(b"".join(records))
    status, _, messages = command("-x", "a.kft", "--output-dir", "out")
    found = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    assert (status, sorted(files.keys() - found)) == (1, [*lost, "f13"])
    assert found.items() < files.items()
    named = [*lost, "f13"] if indexed else ["f13"]
    assert [name for name in files if f"{name}: it is lost" in messages] == named
    assert (
        indexed or f"from byte {block * BLOCK} of the tar to byte {(block + 1) * BLOCK}" in messages
    )


def test_a_cut_archive_gives_the_members_before_the_cut(command):
    Path("a.kft").write_bytes(b"".join(records_of(kraft.compress(tar_of(FILES)))[:3])[:-9])
    status, _, messages = command("-x", "a.kft", "--output-dir", "out")
    assert (status, "truncated" in messages, len(list(Path("out").iterdir()))) == (1, True, 8)
    status, table, _ = command("-l", "--members", "a.kft")
    assert (status, table.count(b"\n")) == (1, 8)


def test_an_archive_can_come_from_a_pipe():
    assert finish(start("-x"), kraft.compress(tar_of({"a": b"abc"}))) == (0, b"", "")
    assert Path("a").read_bytes() == b"abc"


@pytest.mark.parametrize(
    "arguments",
    [
        "-a tree/a",
        "-a --rm tree",
        "-a",
        "-a tree --base tree/a",
        "-ac tree tree",
        "-x tree/a",
        "-x a.kft",
        "--members a.kft",
    ],
)
def test_what_cannot_be_done_is_refused(command, arguments):
    make({"a": b"a"})
    Path("a.kft").write_bytes(kraft.compress(b"no tar"))
    status, output, messages = command(*arguments.split())
    assert (status, output, messages.startswith("kraft: ")) == (1, b"", True)
    assert sorted(map(str, Path().rglob("*"))) == ["a.kft", "tree", "tree/a"]


@pytest.mark.parametrize("link", [("old", SOFT, "n/" * 3000), ("old", HARD, "new")])
def test_a_link_that_cannot_be_made_replaces_nothing(command, monkeypatch, link):
    make({"old": b"old"}, "out")
    monkeypatch.setattr(os, "link", without_links_to("out/new"))
    assert command("-xf", archive_of(("new", FILE, b""), link), "--output-dir", "out")[0] == 1
    assert (Path("out/old").read_bytes(), len(list(Path("out").iterdir()))) == (b"old", 2)


def without_links_to(name, link=os.link):
    return lambda source, *rest, **options: link(
        "" if source == Path(name) else source, *rest, **options
    )


def test_a_chain_of_links_too_long_to_follow_is_refused(command):
    for number in range(1100):
        Path(str(number)).symlink_to(str(number + 1))
    status, _, messages = command("-x", archive_of(("a", SOFT, "0"), ("b", FILE, b"")))
    assert (status == 0 or "too many links" in messages) and Path("b").exists()


def test_a_folder_that_cannot_be_listed_leaves_its_last_archive(command, monkeypatch):
    make({"a": b"a"})
    command("-a", "tree")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda _, real=os.scandir: real("missing"))
        assert command("-af", "tree")[0] == 1
    assert len(kraft.list_members("tree.tar.kft")) == 2


def test_a_private_folder_stays_private_wherever_it_is_extracted(command, monkeypatch):
    make({"private/a": noise(2 * BLOCK), "private/b": b"b"})
    Path("tree/private").chmod(0o700)
    Path("old/tree/private").mkdir(parents=True)
    command("-a", "tree")
    assert command("-x", "tree.tar.kft", "tree/private/b", "--output-dir", "old")[0] == 0
    with kraft.open("dot.kft", "wb") as file, tarfile.open(fileobj=file, mode="w") as tar:
        tar.add("tree/private", ".")
    assert command("-x", "dot.kft", "--output-dir", "dot")[0] == 0
    monkeypatch.setattr(MemberIndex, "covers", lambda *_: False)
    Path("damaged.kft").write_bytes(flipped(command("-ac", "tree")[1], 999))
    assert command("-x", "damaged.kft", "--output-dir", "new")[0] == 1
    for name in "old/tree/private", "dot", "new/tree/private":
        assert (Path(name).stat().st_mode & 0o77, Path(name, "b").read_bytes()) == (0, b"b")
