"""Find and read the samples that `kraft-train` was given."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from kraft.cli.display import Display
from kraft.cli.options import STANDARD_STREAM

CHECKPOINT_SUFFIX = ".checkpoint"
_UNREAD_IMAGES = ".gif", ".npz", ".npy.gz", "-ubyte", "-ubyte.gz"
_OPENED_IMAGES = ".png", ".pgm", ".ppm", ".pnm", ".npy"
"""The files whose pixels `kraft --model` can reach."""

Files = list[Path | None]
"""None is standard input."""


def _is_sample(path: Path, output: Path) -> bool:
    """What training writes may lie among the samples, and must not change them for the next run."""
    ours = path.suffix == ".kmodel" or path.match(".kraft-*.tmp")
    ours |= path.name.endswith((output.name + CHECKPOINT_SUFFIX, ".kmodel" + CHECKPOINT_SUFFIX))
    return not ours and path.is_file() and not path.is_symlink()


def _files_below(folder: Path, output: Path) -> list[Path]:
    paths = sorted(folder.rglob("*"))
    files = [path for path in paths if _is_sample(path, output)]
    if not files and (link := next(filter(Path.is_symlink, paths), None)):
        raise ValueError(
            f"{folder} holds only links, such as {link}, which are not followed; "
            "name the files themselves"
        )
    return files


def sample_files(names: list[str], output: Path) -> Files:
    files: Files = []
    for name in names:
        if name == STANDARD_STREAM:
            files.append(None)
        elif Path(name).is_dir():
            files += _files_below(Path(name), output)
        # When a run is repeated, its shell pattern may take in its checkpoint.
        elif f"{Path(name).absolute()}" != f"{output.absolute()}{CHECKPOINT_SUFFIX}":
            Path(name).stat()
            files.append(Path(name))
    statuses = (path.stat() if path else os.fstat(0) for path in files)
    if output.exists() and any(os.path.samestat(each, output.stat()) for each in statuses):
        raise ValueError(f"{output} is one of the samples; choose another name with -o")
    return files


def read_samples(files: Files, lines: bool, *, whole: bool = False) -> Iterator[bytes]:
    """Each line, or the start of each file. With `whole`, all of a file is given, in parts."""
    from kraft.models.primed.workspace import MAX_BYTES
    from kraft.training.samples import MAX_SAMPLE_BYTES

    for path in files:
        with open(path or 0, "rb", closefd=bool(path)) as file:
            if not lines:
                yield file.read(MAX_BYTES if whole else MAX_SAMPLE_BYTES)
                while whole and (part := file.read(MAX_BYTES)):
                    yield part
                continue
            # Latin-1 maps each byte to itself, so this only finds the line ends.
            text = io.TextIOWrapper(file, "latin-1")
            while line := text.readline(MAX_SAMPLE_BYTES):
                if line := line.removesuffix("\n"):
                    yield line.encode("latin-1")


def _are_mostly(images: list[Path], files: Files) -> bool:
    """Hidden files do not count, nor do a label and a caption that are named after an image."""
    stems = {path.stem for path in images}
    shown = [path for path in files if not (path and _is_hidden(path))]
    named = sum(path.stem in stems for path in shown if path)
    return len(images) >= max(len(shown) - min(named, 3 * len(images)), 1)


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or ".git" in path.parts


def neural_samples(
    files: Files, extra: Files, lines: bool, display: Display
) -> list[Iterable[Any]]:
    """The samples and the extra data. They are images if at least half of the files are."""
    from kraft.training.images import ImageCheck, holds_images, read_images

    images = [[path for path in each if path and holds_images(path)] for each in (files, extra)]
    if not _are_mostly(images[0], files):
        unread = [path for path in files if path and path.name.lower().endswith(_UNREAD_IMAGES)]
        if doubtful := images[0] + unread:
            display.notice(
                f"{doubtful[0]} is learned as plain bytes; "
                "for a model of images, give only PNG, PNM or .npy files"
            )
        return [read_samples(each, lines, whole=True) for each in (files, extra)]
    if lines:
        raise ValueError(f"{images[0][0]} holds pixels, which have no lines; leave out --lines")
    if others := [path for path in files + extra if not (path and holds_images(path))]:
        display.notice(f"files that are not images are left out, such as {others[0] or '-'}")
    if closed := [path for path in images[0] if path.suffix.lower() not in _OPENED_IMAGES]:
        display.notice(
            f"the model will not help with files like {closed[0]}, but only with their pixels, "
            "as PNG, PNM, .npy or arrays"
        )
    check = ImageCheck()
    return [read_images(each, check) for each in images]
