"""`kraft --compile`: fill the kernel cache by compressing and restoring a file of each kind."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kraft.api.checkpoints import compress_lossy
from kraft.api.explain import explain
from kraft.api.oneshot import compress, decompress
from kraft.cli import specimens
from kraft.cli.display import Display
from kraft.cli.sources import RefusedError
from kraft.jit.cache import cache_folder
from kraft.models.piece import OutsideModel
from kraft.training.train import train

# The levels between these use no other kernels.
_LEVELS = 1, 3, 6, 9


def _jobs(scratch: Path, model: OutsideModel | None) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Each file, and the options that both directions take."""
    yield from ((data, {}) for data in specimens.specimens())
    text, lines = specimens.prose(3000), specimens.lines(200)
    versions = (
        (text, b"!".join(text[at : at + 40] for at in range(0, len(text), 40))),
        (specimens.checkpoint(0), specimens.checkpoint(1e-4)),
    )
    for number, (old, new) in enumerate(versions):
        (base := scratch / str(number)).write_bytes(old)
        yield new, {"base": base}
    yield b"".join(lines[:9]), {"model": train(lines, minutes=0.001, threads=1)}
    if model:
        images, both_line_ends = model.image_coder(1), b"one\r\ntwo\n" + text[:600]
        yield both_line_ends.ljust(images.image_bytes if images else 0), {"model": model}


def fill_cache(display: Display, model: OutsideModel | None = None) -> None:
    (folder := cache_folder() / "kernels").mkdir(0o700, parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise RefusedError(f"{folder} cannot be written; name another folder in KRAFT_CACHE_DIR")
    with (
        tempfile.TemporaryDirectory() as scratch,
        display.working("compiling", None, in_bytes=False),
    ):
        for data, options in _jobs(Path(scratch), model):
            for level in _LEVELS:
                if decompress(compress(data, level, **options), **options) != data:
                    raise RefusedError("a sample was not restored, so do not use kraft here")
        for method in "uniform", "kmeans":
            decompress(compress_lossy(specimens.checkpoint(0), 4, method=method).blob)
        explain(specimens.prose(3000))
    display.notice(f"the kernels for this processor are in {folder}")
