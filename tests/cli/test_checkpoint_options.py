import json
import os
from pathlib import Path

import pytest
from archives import BLOCK, noise
from weights import matrix, safetensors, tuned

import kraft

VALUES = matrix(128, 128)
BASE, MODEL = safetensors({"w": VALUES}), safetensors({"w": tuned(VALUES), "embed": VALUES})


@pytest.fixture(autouse=True)
def files(folder):
    Path("base").write_bytes(BASE)
    Path("model.safetensors").write_bytes(MODEL)


def test_a_delta_is_verified_and_restored_with_its_base(command):
    assert command("--base", "base", "--rm", "model.safetensors")[0] == 0
    status, _, messages = command("-d", "model.safetensors.kft")
    assert status == 1 and "tensor 'w'" in messages and "--base" in messages
    assert not Path("model.safetensors").exists()
    assert command("-dc", "--base", "base", "model.safetensors.kft")[:2] == (0, MODEL)


@pytest.mark.parametrize("kind", ["tensors", "bytes"])
def test_the_listing_shows_a_base_that_only_a_late_block_needs(command, kind):
    if kind == "bytes":
        Path("base").write_bytes(noise(5000, 7))
        Path("model.safetensors").write_bytes(noise(2 * BLOCK) + noise(5000, 7))
    command("--base", "base", "model.safetensors")
    assert json.loads(command("-l", "--json", "model.safetensors.kft")[1])[0]["needs_base"] is True
    assert command("-l", "model.safetensors.kft")[1].endswith(b".kft  (needs a base)\n")


def test_a_base_that_hardly_helps_is_left_out_with_a_notice(command):
    Path("base").write_bytes(noise(100) + noise(5000, 1))
    Path("new").write_bytes(data := noise(100) + noise(3 * BLOCK, 2))
    status, _, messages = command("--base", "base", "new")
    assert (status, "new: the base saves under 1%, so it is left out" in messages) == (0, True)
    assert kraft.decompress(Path("new.kft").read_bytes()) == data
    assert command("--base", "new", "-f", "base")[2] == ""


def test_a_mistyped_base_stops_the_command(command):
    status, _, messages = command("--base", "bsae", "model.safetensors")
    assert status == 1 and "'bsae' was not found" in messages
    assert not Path("model.safetensors.kft").exists()


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
@pytest.mark.parametrize("base", ["base", "."])
def test_the_base_is_never_overwritten_or_removed(command, link, base):
    name = "alias" if link else "base"
    if link:
        link("base", name)
    Path("notes").write_bytes(b"text")
    status, _, messages = command("-f", "--base", base, "-o", name, "notes")
    assert status == 1 and "the output is the base" in messages
    assert command("-f", "--rm", "--base", base, name)[0] == 2
    assert command("-rf", "--rm", "--base", base, ".")[0] == 2
    assert Path(name).read_bytes() == BASE


def test_a_file_is_not_its_own_base_by_lying_in_the_folder(command):
    assert command("--base", ".", "model.safetensors")[0] == 2
    Path("step-500").mkdir()
    Path("step-500/model").write_bytes(later := safetensors({"w": tuned(VALUES, 9)}))
    assert command("--base", ".", "--rm", "step-500/model")[0] == 0
    assert command("-dc", "--base", ".", "step-500/model.kft")[:2] == (0, later)


def test_a_lossy_archive_has_its_own_name_a_report_and_a_mark(command):
    status, _, messages = command("--lossy-bits", "4", "--keep", "embed", "model.safetensors")
    assert status == 0 and "  w\n" in messages and "embed" not in messages
    archive = "model.lossy.safetensors.kft"
    assert b"(lossy)" in command("-l", archive)[1]
    command("model.safetensors")
    listed = json.loads(command("-l", "--json", archive, "model.safetensors.kft")[1])
    assert [each["lossy"] for each in listed] == [True, False]
    assert command("-d", archive)[0] == 0
    expected = kraft.decompress(kraft.compress_lossy(MODEL, 4, keep="embed").blob)
    assert Path("model.lossy.safetensors").read_bytes() == expected


def test_lossy_data_never_replaces_exact_data(command):
    command("model.safetensors")
    exact = Path("model.safetensors.kft").read_bytes()
    for arguments in ("--prune", "0.5"), ("--lossy-bits=4",):
        status, _, messages = command(
            *arguments, "-fo", "model.safetensors.kft", "model.safetensors"
        )
        assert status == 1 and "never replaces" in messages
        assert command(*arguments, "-f", "model.safetensors")[0] == 0
    assert Path("model.safetensors.kft").read_bytes() == exact
    Path("model.lossy.safetensors.kft").replace("model.safetensors.kft")
    assert command("-df", "model.safetensors.kft")[0] == 0
    for action in "-d", "--salvage":
        assert command(action, "-fo", "model.safetensors", "model.safetensors.kft")[0] == 1
    assert Path("model.safetensors").read_bytes() == MODEL
    assert Path("model.lossy.safetensors").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "--lossy-bits 4 --rm",
        "--prune 0.5 --rm",
        "--lossy-bits 4 --base base",
        "--lossy-bits nan",
        "--prune 1",
        "--lossy-method kmeans",
    ],
)
def test_unsound_lossy_options_are_refused(command, arguments):
    assert command(*arguments.split(), "model.safetensors")[0] == 1
    assert sorted(path.name for path in Path().iterdir()) == ["base", "model.safetensors"]


def test_no_archive_of_a_chain_is_removed_or_overwritten(command):
    Path("third").write_bytes(third := safetensors({"w": tuned(VALUES, 9)}))
    chain = "--base", "model.safetensors.kft", "--base", "base.kft"
    assert command("--rm", "base")[0] == command("--rm", *chain[2:], "model.safetensors")[0] == 0
    assert command("--rm", *chain, "third")[0] == 0
    assert command("-rt", *chain, ".")[0] == 0
    status, _, messages = command("-f", *chain, "-o", "base.kft", os.devnull)
    assert status == 1 and "the output is the base 'base.kft'" in messages
    assert command("-rd", "--rm", *chain, ".")[0] == 2
    assert sorted(map(str, Path().iterdir())) == ["base.kft", "model.safetensors.kft", "third"]
    assert Path("third").read_bytes() == third
