"""Who may use a file, and how an output gets the same readers as its source and no others."""

import contextlib
import errno
import os
import stat
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_ACL = "system.posix_acl_access"
_OTHER_GROUP = -1
_NO_ACL = errno.ENODATA, errno.ENOTSUP
_NAMED_USER, _OWNING_GROUP, _NAMED_GROUP = 2, 4, 8


def _read_acl(file: Path | str | int) -> bytes:
    try:
        return os.getxattr(file, _ACL) if hasattr(os, "getxattr") else b""
    except OSError as error:
        if error.errno in _NO_ACL:
            return b""
        raise


def plain_mode(file: str | int, status: os.stat_result) -> int:
    """The widest mode that admits nobody whom the file's ACL bars."""
    mode = status.st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        return mode
    mask = mode >> 3 & 0o7
    for tag, access, _ in struct.iter_unpack("<HHI", _read_acl(file)[4:]):
        if tag in (_NAMED_USER, _OWNING_GROUP):
            mode &= ~0o70 | access << 3
        if tag in (_NAMED_USER, _NAMED_GROUP):
            mode &= ~0o7 | access & mask
    return mode


@dataclass(frozen=True)
class Permissions:
    """With a POSIX `acl`, the group's bits of `mode` are its mask, and not the group's access."""

    mode: int
    owner: int
    group: int
    acl: bytes

    @classmethod
    def of(cls, file: Path | int) -> Self:
        """A file's set-ID and sticky bits are left out. A folder's restrict it, so they stay."""
        status = os.stat(file)  # noqa: PTH116
        mode = status.st_mode & (0o7777 if stat.S_ISDIR(status.st_mode) else 0o777)
        return cls(mode, status.st_uid, status.st_gid, _read_acl(file))

    def give_to(self, descriptor: int) -> None:
        """Open up a file that is private so far, as far as the user and the file system allow."""
        if os.name != "posix":
            return
        with contextlib.suppress(OSError):
            os.fchown(descriptor, self.owner, -1)
        group = _OTHER_GROUP
        with contextlib.suppress(OSError):
            os.fchown(descriptor, -1, self.group)
            group = self.group
        with contextlib.suppress(OSError):
            # A new file inherits its folder's default ACL, which a wider mode would bring to life.
            if _read_acl(descriptor):
                os.removexattr(descriptor, _ACL)
            if self.acl and group == self.group:
                os.setxattr(descriptor, _ACL, self.acl)
        with contextlib.suppress(OSError):
            os.fchmod(descriptor, self.widest_mode(group, _read_acl(descriptor)))

    def narrow(self, folder: Path) -> None:
        """Take from a folder whatever access for its group and others this does not give."""
        found = Permissions.of(folder)
        if excess := found.mode & ~self.widest_mode(found.group, found.acl) & 0o77:
            folder.chmod(found.mode & ~excess)

    def widest_mode(self, group: int, acl: bytes) -> int:
        """The most that a file with this `group` and `acl` may grant."""
        if (group, acl) == (self.group, self.acl):
            return self.mode
        # Anyone may now fall into either class, and an ACL may have barred any one user.
        shared = 0 if self.acl else self.mode >> 3 & self.mode & 0o7
        return self.mode & ~0o77 | shared << 3 | shared
