import io
import random

import pytest
from archives import BLOCK, flipped, noise, records_of

import kraft
from kraft.container.resources import Resources
from kraft.container.salvage import Loss, salvage
from kraft.container.transport import FileInput
from kraft.models.piece import no_progress

pytestmark = pytest.mark.usefixtures("small_blocks")

DATA = noise(4 * BLOCK + 100)


def salvaged(blob, threads=2):
    events = list(salvage(FileInput(io.BytesIO(blob)), Resources(threads), no_progress))
    losses = [(event.start, event.size) for event in events if isinstance(event, Loss)]
    return b"".join(event for event in events if not isinstance(event, Loss)), losses


def zeroed(data, losses):
    data = bytearray(data)
    for start, size in losses:
        data[start : start + size] = bytes(size)
    return data


def test_a_sound_file_loses_nothing():
    blob = kraft.compress(DATA, 1) + kraft.compress(b"") + 2 * kraft.compress(b"more")
    assert salvaged(blob + blob) == (2 * (DATA + b"moremore"), [])


HARMS = {
    "marker": lambda record: flipped(record, 0),
    "head": lambda record: flipped(record, 6),
    "body": lambda record: flipped(record, 50),
    "shortened": lambda record: record[:30] + record[60:],
    "lengthened": lambda record: record[:30] + b"inserted" + record[30:],
    "dropped": lambda record: b"",
}


@pytest.mark.parametrize("number", range(5))
@pytest.mark.parametrize("harm", HARMS)
def test_only_the_harmed_block_is_lost(number, harm):
    records = records_of(kraft.compress(DATA, 1))
    records[number] = HARMS[harm](records[number])
    losses = [(number * BLOCK, min(BLOCK, len(DATA) - number * BLOCK))]
    assert salvaged(b"".join(records)) == (zeroed(DATA, losses), losses)


@pytest.mark.parametrize("order", [(1, 0, 2, 3, 4, 5), (0, 3, 2, 1, 4, 5), (0, 1, 1, 2, 3, 4, 5)])
def test_blocks_out_of_order_are_put_back(order):
    records = records_of(kraft.compress(DATA, 1))
    assert salvaged(b"".join(records[number] for number in order)) == (DATA, [])


def test_a_cut_is_a_loss_of_unknown_size():
    blob = kraft.compress(DATA, 1)
    assert salvaged(blob[: 2 * BLOCK + 500]) == (DATA[: 2 * BLOCK], [(2 * BLOCK, None)])
    then_more = salvaged(blob[: 2 * BLOCK + 500] + kraft.compress(b"more"))
    assert then_more == (DATA[: 2 * BLOCK] + b"more", [(2 * BLOCK, None)])


@pytest.mark.parametrize("kept", [20, 500, -1])
def test_a_cut_frame_of_one_block_gives_no_zeros(kept):
    cut = kraft.compress(DATA[:1000], 1)[:kept]
    assert salvaged(cut) == (b"", [(0, None)])
    assert salvaged(kraft.compress(b"whole") + cut) == (b"whole", [(5, None)])


@pytest.mark.parametrize("zeros", [1, 4, 5000])
def test_zeros_after_a_frame_are_no_loss(zeros):
    frames = kraft.compress(DATA, 1), kraft.compress(b"more")
    assert salvaged(b"".join(each + bytes(zeros) for each in frames)) == (DATA + b"more", [])
    assert salvaged(frames[1] + bytes(zeros) + b"junk") == (b"more", [(4, None)])


def test_a_lost_frame_between_others():
    first, second, third = (kraft.compress(each) for each in (b"one", b"two", b"three"))
    assert salvaged(first + flipped(second, 0) + third) == (b"onethree", [(3, None)])
    assert salvaged(first + flipped(second, 15) + third) == (b"one\0\0\0three", [(3, 3)])


def test_a_later_block_loses_only_what_it_copied_from_a_lost_one():
    data = DATA[: 2 * BLOCK] + noise(500, 1) + DATA[1000:3000] + noise(BLOCK, 2) + DATA[1000:3000]
    output, losses = salvaged(flipped(kraft.compress(data, 1), 100))
    assert losses == [(0, BLOCK), (2 * BLOCK + 500, 2000), (len(data) - 2000, 2000)]
    assert output == zeroed(data, losses)


def test_archives_inside_a_damaged_block_are_not_taken_for_its_data():
    inner = kraft.compress(noise(3000, 5))
    data = DATA[: BLOCK + 100] + inner + DATA[BLOCK + 100 :]
    records = records_of(kraft.compress(data, 1))
    assert inner in records[1]
    records[1] = flipped(records[1], 0)
    assert salvaged(b"".join(records)) == (zeroed(data, [(BLOCK, BLOCK)]), [(BLOCK, BLOCK)])


@pytest.mark.parametrize("seed", range(25))
def test_whatever_is_not_named_as_lost_is_right(seed):
    draw = random.Random(seed)
    data = b"".join(noise(2500, draw.randrange(25)) for _ in range(60))
    blob = kraft.compress(data, 1)
    for _ in range(3):
        blob = flipped(blob, draw.randrange(len(blob) - 100))
    output, losses = salvaged(blob)
    assert losses
    assert output == zeroed(data, losses)


def test_other_data_is_not_ours():
    with pytest.raises(kraft.NotKraftError):
        salvaged(noise(5000))
