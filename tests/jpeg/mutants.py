"""Files for the fuzzer that look like JPEG."""

import functools
import re

from fuzzing.mutations import awkward_number, damaged
from jpeg.files import PROGRESSIVE, by_pillow, with_long_runs, with_thumbnail, written


@functools.cache
def _sound_files():
    return [
        with_thumbnail(by_pillow(24, 32, optimize=True), by_pillow(24, 24, "L")),
        by_pillow(25, 33, progressive=True, restart_marker_blocks=3),
        written((17, 40), [(3, 1), (1, 2), (1, 1)], restart=1),
        written((17, 40), scans=PROGRESSIVE, longest_run=2),
        with_long_runs(),
    ]


def jpeg_file(draw):
    """Most changes are to the first bytes of a segment, and some repeat or drop whole ones."""
    parts = re.split(rb"(?=\xff[\xc0-\xc4\xd0-\xdd])", draw.choice(_sound_files()))
    for _ in range(draw.randint(1, 3)):
        index = draw.randrange(1, len(parts))
        part, way = parts[index], draw.random()
        if way < 0.5 and len(part) > 1:
            at = draw.randrange(1, min(len(part), draw.choice([10, 24])))
            byte = draw.choice(
                [awkward_number(draw, part[at], 8), part[at] ^ draw.choice(b"\1\2\20")]
            )
            parts[index] = part[:at] + bytes([byte]) + part[at + 1 :]
        elif way < 0.8:
            parts[index] = part and damaged(draw, part)
        else:
            parts[index] = draw.choice([b"", part + draw.choice(parts)])
    return b"".join(parts)
