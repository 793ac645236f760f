"""The family for near-noise: short matches, and literals of each kind."""

from archives import noise
from golden.parts import as_array, of_pieces

from kraft.models.lz_ans import codec, matches
from kraft.models.piece import Codec, no_progress


def _coded(data, table=None):
    table = matches.find(as_array(data), no_progress) if table is None else table
    return Codec.LZ_ANS, codec.encode(as_array(data), table), data


def files():
    packets = b"".join(b"\0\0\1pack" + noise(1 + seed % 3, seed) for seed in range(600))
    yield of_pieces("dense-copies.kft", [_coded(packets[:300] + bytes(50)), _coded(packets)])
    # The lowest bit of each byte is the highest of the next.
    bits = as_array(noise(21_000)) & 1
    chained = (bits[1:] | bits[:-1] << 7).tobytes()
    yield of_pieces("dense-tables.kft", [_coded(chained, matches.NO_MATCHES)])
