"""The command `kraft-train`."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from kraft import __version__
from kraft.cli.display import Display
from kraft.cli.main import supervise
from kraft.cli.options import STANDARD_STREAM, Parser, between, count, size
from kraft.cli.samples import CHECKPOINT_SUFFIX, neural_samples, read_samples, sample_files
from kraft.errors import ModelError

if TYPE_CHECKING:
    from kraft.training.model import Model

_DEFAULT_OUTPUT = "model.kmodel"
_LEAST_USEFUL = 0.95
_KEYWORDS = "minutes", "seed", "max_bytes", "threads"
_NEURAL_KEYWORDS = "steps", "width", "sparsity", "trials", "students", "student_width", "device"


def _add_neural_options(parser: Parser) -> None:
    add = parser.add_argument_group(
        "a neural model",
        "FILE may also be 8-bit images of one size: a folder of them, or a .npy file. "
        f"A run that was stopped goes on from MODEL{CHECKPOINT_SUFFIX} when you repeat it.",
    ).add_argument
    add("--neural", action="store_true", help="also train a transformer: smaller, but far slower")
    add("--device", help="cpu, cuda or cuda:N; by default CUDA if there is one")
    add("--width", type=count, metavar="N", help="32, 64... 256; by default it suits the time")
    add("--steps", type=count, metavar="N", help="train for so many steps, however long they take")
    add("--sparsity", type=float, metavar="SHARE", help="how much to prune: 0.2")
    add("--trials", type=count, metavar="N", help="first search for learning rates in N short runs")
    add("--students", type=count, metavar="N", help="Noisy Student: 0, or 1 for few images")
    add("--student-width", type=count, metavar="N", help="less than --width distils")
    add("--extra", action="append", metavar="FILE", help="other data, which a teacher labels")


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        prog="kraft-train",
        description="Make a model for small records and files from samples of them.",
        epilog="A model reveals its samples, and what it compresses cannot be restored without it.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a sample, a folder of them, or - for a pipe")
    add("-o", "--output", default=_DEFAULT_OUTPUT, metavar="MODEL", help="default: %(default)s")
    add("-f", "--force", action="store_true", help="overwrite an existing file")
    add("--lines", action="store_true", help="take each line as a sample, rather than each file")
    add("--minutes", type=between(0, 10080), help="the time to take: 0.75, or 10 with --neural")
    add("--seed", type=int, help="the same seed and samples give the same model")
    add("--max-bytes", type=size, metavar="SIZE", help="how much of the samples to keep: 3M")
    add("-T", "--threads", type=count, metavar="N", help="0, the default: all cores")
    add("-q", "--quiet", action="count", default=0, help="hide the report; twice: errors too")
    add("-V", "--version", action="version", version=f"kraft-train {__version__}")
    _add_neural_options(parser)
    options = parser.parse_intermixed_args(arguments)
    if not options.neural and (needless := _given(options, (*_NEURAL_KEYWORDS, "extra"))):
        parser.error(f"--{next(iter(needless)).replace('_', '-')} needs --neural")
    if options.output == STANDARD_STREAM:
        parser.error("a model is not written to standard output; name a file with -o")
    return options


def _given(options: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _check_output(output: Path, force: bool) -> None:
    if output.exists() and not output.is_file():
        raise ValueError(f"{output} is not a regular file; choose another name with -o")
    if os.path.lexists(output) and not force:
        raise ValueError(f"{output} already exists; choose another name with -o, or use -f")
    if not os.access(output.parent, os.W_OK):
        raise ValueError(f"{output.parent} is not a writable folder; choose another with -o")


def _progress(display: Display) -> Callable[[float], None]:
    done = 0.0

    def show(share: float) -> None:
        nonlocal done
        display.advance(share - done)
        done = share

    return show


def _describe(model: "Model", output: Path, display: Display) -> None:
    from kraft.models.primed.records import CHECK_BYTES
    from kraft.support.text import size_text
    from kraft.training.neural.settings import NeuralReport

    report = model.report
    assert report
    display.notice(
        f"{output}: model {model.id}, {size_text(len(model.to_bytes()))}, from "
        f"{report.samples_kept:,} of {report.samples:,} samples and {report.recipes_tried} trials"
    )
    display.notice(
        f"expect {report.expected_size:.1f} bytes for an unseen record of "
        f"{report.record_size:.1f}, its 4-byte check included"
    )
    if report.expected_size - CHECK_BYTES > report.record_size * _LEAST_USEFUL:
        display.notice("the samples hardly shrink; if they are compressed, unpack them first")
    if not isinstance(report, NeuralReport):
        if not report.repeatable:
            display.notice("the time ran out early, so the same seed may give another model")
        return
    if len(report.candidate_bits) > 1:
        display.notice(f"student {report.kept} is kept" if report.kept else "no student is kept")
    if (network := model._model.network) and not network.architecture.image:
        display.notice(f"without the network, and far faster, it would be {report.primed_size:.1f}")


def _train(options: argparse.Namespace, display: Display) -> None:
    from kraft.training.neural.train import train_neural
    from kraft.training.samples import MIN_SAMPLES
    from kraft.training.train import train

    output, checkpoint = Path(options.output), Path(options.output + CHECKPOINT_SUFFIX)
    files, extra = (sample_files(each, output) for each in (options.files, options.extra or []))
    _check_output(output, options.force)
    keywords = _given(options, _KEYWORDS + _NEURAL_KEYWORDS)
    keywords["progress"] = _progress(display)
    with display.working("training", 1, in_bytes=False):
        if options.neural:
            samples, keywords["extra"] = neural_samples(files, extra, options.lines, display)
            model = train_neural(samples, checkpoint=checkpoint, notice=display.notice, **keywords)
        else:
            few = len(files) < MIN_SAMPLES
            model = train(read_samples(files, options.lines, whole=few), **keywords)
    model.save(output, overwrite=options.force)
    if options.neural:
        checkpoint.unlink(missing_ok=True)
    _describe(model, output, display)


def run(options: argparse.Namespace, display: Display) -> None:
    from kraft.cli.sources import reporting

    display.announce_compiling()
    with reporting(options.output, display):
        try:
            _train(options, display)
        except (ValueError, ModelError) as error:
            display.error(str(error))


def main() -> NoReturn:
    options = parse(sys.argv[1:])
    display = Display(-options.quiet, command="kraft-train")
    supervise(lambda: run(options, display), display)
