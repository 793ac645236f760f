"""An output is never open to more people than its source."""

import os
import struct
from pathlib import Path

import pytest

ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
NO_ID = 0xFFFFFFFF


def acl(owner, user, group, mask, others):
    """As Linux stores it, with one named user."""
    entries = [(1, owner, NO_ID), (2, user, 1234), (4, group, NO_ID), (16, mask, NO_ID)]
    entries.append((32, others, NO_ID))
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *each) for each in entries)


def set_acl(path, name, value):
    try:
        os.setxattr(path, name, value)
    except (AttributeError, OSError):
        pytest.skip("needs POSIX ACLs")


def mode(path):
    return Path(path).stat().st_mode & 0o7777


def refuse(*_):
    raise PermissionError


@pytest.fixture(autouse=True)
def tree(folder):
    Path("home/notes/old").mkdir(parents=True)
    Path("home/notes/old/a").write_bytes(b"data")
    Path("a").write_bytes(b"data")


def test_mirrored_folders_get_their_modes(command):
    modes = {"home": 0o700, "home/notes": 0o1775, "home/notes/old": 0o550}
    for name, each in modes.items():
        Path(name).chmod(each)
    assert command("-r", "home", "--output-dir", "out")[0] == 0
    assert {name: mode(f"out/{name}") for name in modes} == modes


def test_a_mirror_that_exists_is_narrowed_and_never_widened(command):
    Path("out/home/notes").mkdir(parents=True)
    for name, each in ("home", 0o700), ("out/home", 0o755), ("out/home/notes", 0o700):
        Path(name).chmod(each)
    assert command("-r", "home", "--output-dir", "out")[0] == 0
    assert mode("out/home") == mode("out/home/notes") == 0o700


def test_an_acl_is_copied(command):
    for name in "home", "home/notes/old/a":
        set_acl(name, ACCESS, acl(7, 5, 0, 5, 0))
    assert command("-r", "home", "--output-dir", "out")[0] == 0
    for name in "out/home", "out/home/notes/old/a.kft":
        assert os.getxattr(name, ACCESS) == acl(7, 5, 0, 5, 0)


def test_an_acl_that_cannot_be_copied_leaves_only_the_owner(command, monkeypatch):
    set_acl("a", ACCESS, acl(6, 0, 4, 4, 4))
    monkeypatch.setattr(os, "setxattr", refuse)
    assert (command("a")[0], mode("a.kft")) == (0, 0o600)


def test_the_default_acl_of_the_target_folder_admits_nobody(command):
    Path("out").mkdir()
    set_acl("out", DEFAULT, acl(7, 7, 7, 7, 7))
    Path("a").chmod(0o640), Path("home").chmod(0o750)
    assert command("-r", "a", "home", "--output-dir", "out")[0] == 0
    assert (mode("out/a.kft"), mode("out/home")) == (0o640, 0o750)
    assert ACCESS not in os.listxattr("out/a.kft") + os.listxattr("out/home")


def test_the_archive_of_a_device_is_private(command):
    assert (command(os.devnull, "-o", "disk.kft")[0], mode("disk.kft")) == (0, 0o600)


@pytest.mark.parametrize(
    ("name", "entries", "stored"),
    [
        ("home/notes/old/a", (6, 0, 4, 4, 4), 0o600),
        ("home/notes/old/a", (6, 6, 0, 6, 4), 0o604),
        ("home/notes", (7, 7, 5, 7, 0), 0o750),
        ("home", (7, 0, 5, 5, 5), 0o700),
    ],
)
def test_the_archive_of_a_folder_admits_nobody_whom_an_acl_bars(command, name, entries, stored):
    set_acl(name, ACCESS, acl(*entries))
    assert command("-a", "home")[0] == command("-x", "home.tar.kft", "--output-dir", "out")[0] == 0
    assert (mode("home.tar.kft"), mode(f"out/{name}")) == (0o600, stored)
