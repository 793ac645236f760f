"""What the modules that make golden files share."""

from typing import NamedTuple

import numpy as np
from archives import forged

import kraft
from kraft.models.piece import Piece
from kraft.models.table import pack_pieces
from kraft.support.wire import varints


class Golden(NamedTuple):
    name: str
    stored: bytes
    content: bytes
    """What it must decode to."""
    base: str | None = None
    model: str | None = None


def as_array(data):
    return np.frombuffer(data, np.uint8)


def compressed(name, content, level=6):
    return Golden(name, kraft.compress(content, level), content)


def of_pieces(name, coded, **needs):
    """An archive of these (family, payload, bytes), whether or not an encoder would pick them."""
    pieces, content = [], b""
    for codec, payload, data in coded:
        pieces.append(Piece(codec, [(len(content), len(content) + len(data))], payload))
        content += bytes(data)
    body = b"".join([varints(2 * len(pieces)), *pack_pieces(pieces)])
    return Golden(name, forged(content, body), content, **needs)
