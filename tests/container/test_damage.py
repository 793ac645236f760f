"""Damage of every kind gives an error of the right kind, and never wrong bytes."""

import contextlib
import io
import itertools
import lzma
import random
import tracemalloc

import pytest
from archives import (
    BLOCK,
    attribute,
    flipped,
    forged,
    forged_with_matches,
    noise,
    prose,
    records_of,
)

import kraft
from kraft.container.frames import read_records
from kraft.container.records import seal
from kraft.container.transport import MemoryInput
from kraft.models.mixing.codec import Description
from kraft.models.mixing.recipe import Context, Recipe
from kraft.support.wire import varints

pytestmark = pytest.mark.usefixtures("small_blocks")

# Three blocks that are stored in few bytes, with matches within and between them.
DATA = (noise(150) * 400)[: 2 * BLOCK] + b"the end"


def read_until_error(blob, threads):
    got, file = b"", kraft.open(io.BytesIO(blob), threads=threads)
    with pytest.raises(kraft.KraftError):
        while part := file.read1():
            got += part
    return got


@pytest.mark.parametrize("threads", [1, 4])
def test_every_proper_prefix_is_truncated(threads):
    blob = kraft.compress(DATA, 1)
    assert len(records_of(blob)) == 4
    for length in range(len(blob)):
        with pytest.raises(kraft.TruncatedError):
            kraft.decompress(blob[:length], threads=threads)
        assert DATA.startswith(read_until_error(blob[:length], threads))


@pytest.mark.parametrize("threads", [1, 4])
def test_whole_blocks_before_a_cut_or_a_flip_are_read(threads):
    blob = kraft.compress(DATA, 1)
    for whole, start in enumerate(itertools.accumulate([0, *map(len, records_of(blob)[:-1])])):
        for broken in blob[: start + 15], flipped(blob, start + 20):
            assert read_until_error(broken, threads) == DATA[: whole * BLOCK]


@pytest.mark.parametrize("data", [b"", b"short", DATA], ids=len)
def test_every_flipped_bit_is_an_error(data):
    blob = kraft.compress(data, 1)
    for index, bit in itertools.product(range(len(blob)), range(8)):
        with pytest.raises(kraft.NotKraftError if index < 4 else kraft.CorruptError):
            kraft.decompress(flipped(blob, index, bit))


def test_blocks_dropped_repeated_or_swapped():
    records = records_of(kraft.compress(noise(2 * BLOCK + 5), 1))
    orders = [order for n in (1, 2, 3, 4, 5) for order in itertools.product(range(4), repeat=n)]
    orders.remove((0, 1, 2, 3))
    for order in orders:
        with pytest.raises(kraft.KraftError):
            kraft.decompress(b"".join(records[number] for number in order))


@pytest.mark.parametrize("shared", [0, BLOCK])
def test_a_block_from_another_file(shared):
    ours, theirs = (
        records_of(kraft.compress(noise(shared) + noise(3 * BLOCK - shared, seed), 1))
        for seed in (1, 2)
    )
    with pytest.raises(kraft.CorruptError):
        kraft.decompress(b"".join([ours[0], theirs[1], *ours[2:]]))


@pytest.mark.parametrize(
    "junk", [b"\1", bytes(512) + b"x", b"\x8bK", b"\x8bKFT", noise(40)], ids=len
)
def test_junk_after_the_end(junk):
    assert read_until_error(kraft.compress(DATA, 1) + junk, 1) == DATA


@pytest.mark.parametrize("count", [*range(1, 14), 10240, 3 << 20])
def test_zeros_may_follow_a_frame(count):
    blob = b"".join(kraft.compress(part, 1) + bytes(count) for part in (DATA, b"", b"a", DATA))
    assert kraft.decompress(blob) == kraft.open(io.BytesIO(blob)).read() == DATA + b"a" + DATA


def test_zeros_stand_for_no_part_of_a_frame():
    first, *rest = records_of(kraft.compress(DATA, 1))
    for blob in first + bytes(99), first + bytes(4) + b"".join(rest):
        with pytest.raises(kraft.CorruptError):
            kraft.decompress(blob)


@pytest.mark.parametrize("blob", [b"plain text", bytes(8), lzma.compress(b"other"), b"x"], ids=len)
def test_other_formats_are_not_ours(blob):
    with pytest.raises(kraft.NotKraftError):
        kraft.decompress(blob)


@pytest.mark.parametrize(
    "blob",
    [
        forged(b"abc", varints(2, 0) + b"abc", kind=3),
        forged(b"abc", varints(2, 1000) + b"abc"),
        forged(b"abc", varints(3, 1) + attribute(1000, b"?") + varints(0) + b"abc"),
    ],
    ids=["record", "model family", "attribute"],
)
def test_a_newer_format_is_told_from_damage(blob):
    with pytest.raises(kraft.NewerFormatError, match="upgrade kraft"):
        kraft.decompress(blob)


def test_an_unknown_odd_attribute_is_skipped():
    blob = forged(b"abc", varints(3, 1) + attribute(1001, b"note") + varints(0) + b"abc")
    assert kraft.decompress(blob) == b"abc"


def test_pieces_may_interleave():
    first, second = varints(0, 2, 0, 1, 2, 1, 2) + b"ad", varints(0, 1, 1, 2, 2) + b"bc"
    assert kraft.decompress(forged(b"abcd", varints(4) + first + second)) == b"abcd"


def test_a_copy_may_overlap_itself():
    blob = forged_with_matches(b"abababababa!", b"ab!", varints(2, 9, 2 * 2))
    assert kraft.decompress(blob) == b"abababababa!"


def with_recipe(recipe, size=1 << 16):
    return forged(b"", varints(2, 1) + Description(recipe).to_bytes(), size=size)


FORGERIES = {
    "absurd table": with_recipe(Recipe((), slot_bits=60)),
    "absurd sets": with_recipe(Recipe((), set_bits=40)),
    "absurd context count": with_recipe(Recipe((Context(()),) * 5000)),
    "stride of zero": with_recipe(Recipe((), stride=0)),
    "absurd size": forged(b"", varints(2, 0), size=1 << 60),
    "size over the limit": forged(b"", varints(2, 0), size=(1 << 26) + 1),
    "size without data": forged(b"", varints(2, 0), size=1 << 16),
    "absurd piece count": forged(b"abc", varints(1 << 40)),
    "no pieces": forged(b"abc", varints(0)),
    "absurd span count": forged(b"abc", varints(4, 0, 1 << 40)),
    "overlapping spans": forged(b"ab", varints(4) + 2 * (varints(0, 1, 0, 1, 1) + b"a")),
    "wrong content": forged(b"abc", varints(2, 0) + b"abd"),
    "absurd match count": forged_with_matches(b"aaaa", b"a", varints(1, 3, 2), count=1 << 40),
    "match from before the frame": forged_with_matches(b"aaaa", b"a", varints(1, 3, 2 * 2)),
    "match from itself": forged_with_matches(b"aaaa", b"a", varints(1, 3, 0)),
    "match from ahead": forged_with_matches(b"aaaa", b"a", varints(1, 3, 1)),
    "match past the block": forged_with_matches(b"aaaa", b"a", varints(1, 1 << 50, 2)),
    "match too short": forged_with_matches(b"aaaa", b"a", varints(1, 2, 2)),
    "match of other bytes": forged_with_matches(b"abab", b"ab", varints(2, 2, 2)),
    "table cut short": forged_with_matches(b"aaaa", b"a", b"\1\3\x82"),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_forgeries_with_valid_checks_are_refused_before_allocating(name):
    kraft.decompress(kraft.compress(b""))
    tracemalloc.start()
    try:
        with pytest.raises(kraft.CorruptError):
            kraft.decompress(FORGERIES[name])
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_the_largest_valid_recipe_is_refused_over_the_memory_limit():
    blob = with_recipe(Recipe((Context(()),) * 48, slot_bits=25, set_bits=14), size=1 << 22)
    with pytest.raises(kraft.LimitError, match=r"decompressing needs 1\.\d GiB"):
        kraft.decompress(blob, memory_limit=1 << 28)


def test_a_bomb_is_refused_before_it_is_decoded():
    bomb = forged(b"", varints(2, 0), size=1 << 26) * 10_000
    with pytest.raises(kraft.LimitError, match=r"625\.0 GiB"):
        kraft.decompress(bomb, memory_limit=1 << 33)


def test_the_memory_limit_holds_in_both_directions():
    with pytest.raises(kraft.LimitError, match="lower level"):
        kraft.compress(DATA, memory_limit=1000)
    with pytest.raises(kraft.LimitError, match="raise the memory limit"):
        kraft.open(io.BytesIO(kraft.compress(DATA, 1)), memory_limit=1000).read(1)


def test_changed_bodies_with_valid_checks_never_give_wrong_bytes():
    data = prose(1500) + noise(100) * 100
    (record,) = read_records(MemoryInput(kraft.compress(data, 1)).read)
    draw, restored = random.Random(0), []
    for _ in range(300):
        body = bytearray(record.body)
        body[min(int(draw.expovariate(1 / 40)), len(body) - 1)] = draw.randrange(256)
        with contextlib.suppress(kraft.KraftError):
            blob = b"".join(seal(record.head, [body]))
            restored.append(kraft.decompress(blob, memory_limit=1 << 28))
    assert len(restored) < 50
    assert set(restored) <= {data}
