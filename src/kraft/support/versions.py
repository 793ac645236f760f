"""Notice that files have changed since they were first seen."""

import os
from collections.abc import Iterable
from pathlib import Path

Version = tuple[int, ...]


def version_of(status: os.stat_result) -> Version:
    """What differs once a file has been changed or replaced."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _current(path: Path) -> Version | None:
    try:
        return version_of(path.stat())
    except OSError:
        return None


class Snapshot:
    """The versions that some files have now."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._versions = {path.absolute(): _current(path) for path in paths}

    def changed(self) -> Path | None:
        """A file that has been changed, replaced or removed since, if there is one."""
        return next((path for path, old in self._versions.items() if _current(path) != old), None)
