"""The first cases of the campaign in `fuzz.py`."""

import sys
from pathlib import Path

import fuzz
import pytest
from fuzzing.decoders import FAMILIES
from processes import finish, start

# The other tests with bounds checks name this processor too, so they share the compiled kernels.
CHECKED = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
IN_BOUNDS = [name for name in FAMILIES if name not in ("language", "embedded")]
IMAGES = "pixels", "deflate", "deflate_runs", "png", "jpeg", "dct"
OVERRUNS = """
import numpy as np, pytest
from kraft.jit import kernel, lanes, moves, u32, words

def overrun(data, way, at):
    vector = lanes.load(data, 0)
    if way == 0: lanes.store(data, 0, lanes.load(data, at))
    if way == 1: lanes.store(data, at, vector)
    if way == 2: words.store_words(data, at, vector)
    if way == 3: lanes.store(data, 0, words.load_words(data, at, u32))
    if way == 4: lanes.store(data, 0, moves.gather(data, lanes.splat(u32(at + 15))))
    if way == 5: moves.store_clipped(data, at + 15, vector)

checked = kernel(overrun)
for way in range(6):
    checked(np.zeros(20, np.uint32), way, 4)
    with pytest.raises(IndexError):
        checked(np.zeros(20, np.uint32), way, 5)
"""


@pytest.mark.parametrize("name", [name for name in fuzz.TARGETS if name not in IN_BOUNDS])
def test_no_case_is_a_fault(name):
    for number in range(30):
        fuzz.run_case(name, number)


def run_checked(*arguments):
    status, output, messages = finish(start(*arguments, command=[sys.executable], env=CHECKED))
    assert status == 0, output.decode() + messages


def test_the_decoders_stay_in_their_arrays_on_a_plain_processor():
    """Each golden file among the seeds must decode rightly there too."""
    run_checked(fuzz.__file__, *(name for name in IN_BOUNDS if name not in IMAGES), "--cases=100")


def test_so_do_the_kernels_for_images_in_both_directions():
    """In one test, so that no two workers compile them at once."""
    run_checked(fuzz.__file__, *IMAGES, "--cases=100")
    images = Path(fuzz.__file__).with_name("images")
    wild = "test_any_settings or test_any_recipe or mutated_streams"
    run_checked("-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", wild, images)


def test_vectors_honour_the_bounds_checks(tmp_path):
    settings = CHECKED | {"KRAFT_CACHE_DIR": str(tmp_path)}
    (script := tmp_path / "overruns.py").write_text(OVERRUNS)
    assert finish(start(script, command=[sys.executable], env=settings)) == (0, b"", "")
