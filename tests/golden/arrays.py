"""The array family with each node, and the files of `compress_array`."""

import numpy as np
from golden.parts import Golden, of_pieces
from weights import saved

import kraft
from kraft.models.arrays import codec
from kraft.models.arrays.mappings import Node
from kraft.models.piece import Codec
from kraft.support.wire import varints

INDEX = np.arange(600)
JITTER = INDEX**3 * 2654435761 >> 13 & 15
WAVE = (INDEX % 30 - 11) * (INDEX // 30 - 7) * 9 + JITTER
ARRAYS = {
    "grid": WAVE.astype(">i2").reshape(20, 30),
    "decimals-with-holes": np.where(INDEX % 30 < 4, np.nan, WAVE / 100).reshape(20, 30),
    "floats": (WAVE[:200] ** 3 / 7919).astype("<f4"),
    "ranks": (JITTER % 5 / 7).astype("<f8"),
    "steps": (WAVE * 10**9 + 5).astype("<i8"),
    "records": np.array([(1, 2.5)] * 3 + [(1, -0.0)], "u1,<f2"),
    "two-vectors-of-lanes": (np.arange(300_000) // 9000 % 3).astype("u1"),
    "halves": (WAVE / 7.3).astype("<f2"),
    "doubles": WAVE[:200] ** 3 / 7919.3 + 1 / (INDEX[:200] + 1),
    "single-decimals": (WAVE / 100).astype("<f4"),
    "widened-decimals": (WAVE / 100).astype("<f4").astype("<f8"),
    "runs": np.repeat(np.tile(JITTER % 7, 2), np.tile(JITTER[::-1] + 1, 2)).astype("u1") * 9,
}


def _modelled(name, *arrays):
    """Each array is one slab or more of the same piece."""
    payload = b"".join(codec.encode(each, 6) for each in arrays)
    data = b"".join(each.tobytes() for each in arrays)
    return of_pieces(f"arrays-{name}.kft", [(Codec.ARRAY, payload, data)])


def _every_column():
    """One record, in which each type of column holds the number 258."""
    types = [f"{order}u{size}" for order in "<>" for size in (1, 2, 4, 8)]
    columns = b"".join(varints(number, 1) for number in range(len(types)))
    payload = varints(1, len(types)) + columns + varints(Node.CONSTANT, 2 * 258) * len(types)
    data = b"".join(np.array(258).astype(each).tobytes() for each in types)
    return of_pieces("arrays-columns.kft", [(Codec.ARRAY, payload, data)])


def _whole(name, array, level):
    return Golden(
        f"arrays-{name}.npy.kft", kraft.compress_array(array, level), saved(np.save, array)
    )


def files():
    for name, array in ARRAYS.items():
        yield _modelled(name, array)
    yield _modelled("slabs", ARRAYS["records"], INDEX[:20])
    yield _every_column()
    x, y, z = np.ogrid[:12, :20, :30]
    volume = (x * x * 31 + x * y * z + (y - 9) ** 3 + JITTER.reshape(20, 30) // 8) / 8
    yield _whole("fortran-volume", np.asfortranarray(volume, "<f4"), 9)
    table = np.zeros(300, [("time", "<M8[s]"), ("place", ">f4", 2), ("name", "<U2")])
    table["time"], table["place"], table["name"] = INDEX[:300] * 60, WAVE.reshape(-1, 2) / 4, "ab"
    yield _whole("table", table, 1)
    yield _whole("scalar", np.array(1 + 2j), 6)
