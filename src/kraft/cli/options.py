"""The command line."""

import argparse
import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NoReturn

from kraft import __version__
from kraft.support.text import printable

SUFFIX = ".kft"
STANDARD_STREAM = "-"
_LOSSY_OPTIONS = "--lossy-bits", "--prune"


@dataclass(frozen=True)
class Options:
    files: list[str]
    action: Literal["compress", "decompress", "test", "list", "explain", "extract", "compile"]
    archive: bool
    """Whether to compress folders, each as a tar."""
    members: bool
    wanted: list[str]
    """The members to extract, if not all."""
    resume: bool
    level: int
    salvage: bool
    stdout: bool
    suffix: str
    output: str | None
    output_dir: str | None
    force: bool
    remove: bool
    recursive: bool
    threads: int
    memory: int | None
    json: bool
    html: str | None
    verbosity: int
    model: str | None
    embed_model: bool
    base: list[str]
    lossy_bits: float | None
    lossy_method: str | None
    prune: float
    keep: list[str]

    @property
    def takes_archives(self) -> bool:
        return self.action not in ("compress", "explain")

    def suffix_of(self, name: str) -> str:
        """The ending that marks `name` as an archive's, or "" if it has none."""
        found = (each for each in (self.suffix, SUFFIX) if name[1:].lower().endswith(each.lower()))
        return next(found, "")

    @property
    def is_lossy(self) -> bool:
        return self.lossy_bits is not None or self.prune > 0


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        name = self.prog
        self.exit(1, f"{name}: {printable(message)}\n{name}: `{name} --help` lists the options\n")


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 9999")
    return int(text)


def size(text: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?) ?(?:([KMGT])I?)?B?", text.upper())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 800M or 2GiB")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) or None


def _memory_limit(text: str) -> int | None:
    if text == "max":
        return None
    if not text.endswith("%"):
        return size(text)
    if not (re.fullmatch(r"[0-9]{1,3}%", text) and 1 <= int(text[:-1]) <= 100):
        raise argparse.ArgumentTypeError(f"{text!r} is not a share from 1% to 100%")
    from kraft.support.workers import usable_memory

    return usable_memory() * int(text[:-1]) // 100


def _suffix(text: str) -> str:
    if not text or os.sep in text or "/" in text:
        raise argparse.ArgumentTypeError(f"{text!r} is not a suffix such as {SUFFIX}")
    return text


def between(low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= float(text) <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is not from {low} to {high}")
        return float(text)

    return number


def _add_actions(parser: Parser) -> None:
    group = parser.add_argument_group("what to do")
    action = functools.partial(group.add_argument, dest="action", action="store_const")
    action("-z", "--compress", const="compress", help=f"write FILE{SUFFIX} (the default)")
    action("-d", "--decompress", const="decompress", help=f"restore FILE from FILE{SUFFIX}")
    action("--uncompress", const="decompress", help=argparse.SUPPRESS)
    action("-a", "--archive", const="archive", help=f"write the folder DIR as DIR.tar{SUFFIX}")
    action("-x", "--extract", const="extract", help="unpack a tar's archive, or each MEMBER of it")
    action("-t", "--test", const="test", help="decode and check, but write nothing")
    action("-l", "--list", const="list", help="show sizes and what restoring needs")
    group.add_argument("--members", action="store_true", help="with -l: show what a tar holds")
    action("--explain", const="explain", help="show which models fit FILE, and where the bits go")
    group.add_argument("--html", metavar="OUT", help="with --explain: also write a page to OUT")
    group.add_argument(
        "--salvage", action="store_true", help="restore what is intact, and name what is lost"
    )
    action(
        "--compile", const="compile", help="fill the cache of kernels, so later runs start at once"
    )
    level = functools.partial(group.add_argument, dest="level", action="store_const")
    level("-1", "--fast", const=1, help="the fastest of the levels -1 to -9")
    for number in range(2, 9):
        level(f"-{number}", const=number, help=argparse.SUPPRESS)
    level("-9", "--best", const=9, help="the smallest; the default is -6")
    # For the habits of `xz -0` and `xz -9e`.
    level("-0", const=1, help=argparse.SUPPRESS)
    level("-e", "--extreme", const=9, help=argparse.SUPPRESS)


def _add_files(parser: Parser, lossy: bool) -> None:
    group = parser.add_argument_group("files")
    add, where = group.add_argument, group.add_mutually_exclusive_group().add_argument
    where("-c", "--stdout", "--to-stdout", action="store_true", help="write to standard output")
    where("-o", "--output", metavar="FILE", help="write to FILE")
    where("--output-dir", metavar="DIR", help="write into DIR, and make it if needed")
    add(
        "-S", "--suffix", type=_suffix, default=SUFFIX, metavar=".SUF", help=f"in place of {SUFFIX}"
    )
    add(
        "--model",
        metavar="MODEL",
        help="predict with a model from kraft-train, or a language model's folder or hub name",
    )
    add(
        "--embed-model",
        action="store_true",
        help="need no MODEL to restore: store it if that pays, which reveals its samples",
    )
    add("-r", "--recursive", action="store_true", help="take the files in folders")
    add("-f", "--force", action="store_true", help="overwrite existing files")
    add("--resume", action="store_true", help="keep progress in a partial file, and go on from it")
    keep = ["-k"] if lossy else ["-k", "--keep"]
    add(*keep, dest="remove", action="store_false", help="keep the source (the default)")
    add("--rm", dest="remove", action="store_true", help="remove it once the output is verified")


def _add_checkpoints(parser: Parser, lossy: bool) -> None:
    add = parser.add_argument_group(
        "deltas and lossy weights",
        "With --lossy-bits or --prune, --keep PATTERN keeps the tensors that match it exact.",
    ).add_argument
    add(
        "--base",
        action="append",
        default=[],
        metavar="PATH",
        help="an earlier version of FILE or a folder of shards, compressed or not; "
        "if that is a delta, repeat it for each base of the chain",
    )
    add("--lossy-bits", type=between(1, 12), metavar="BITS", help="quantise a safetensors file")
    add("--lossy-method", choices=["uniform", "kmeans"], help="even steps (default) or a codebook")
    add("--prune", type=between(0, 0.9999), metavar="FRACTION", help="zero the smallest weights")
    if lossy:
        add("--keep", action="append", metavar="PATTERN")


def _add_rest(parser: Parser) -> None:
    add = parser.add_argument_group("resources and messages").add_argument
    add("-T", "--threads", type=count, default=0, metavar="N", help="0, the default: all cores")
    add(
        "-M",
        "--memory",
        "--memlimit",
        type=_memory_limit,
        metavar="SIZE",
        help="a limit, such as 800M or 50%%",
    )
    add("-q", "--quiet", action="count", default=0, help="hide warnings; twice: errors too")
    add("-v", "--verbose", action="count", default=0, help="report on each file")
    add("--json", action="store_true", help="with -l or --explain: print JSON")
    add("-h", "--help", action="help", help="show this help")
    add("-V", "--version", action="version", version=f"kraft {__version__}", help="show its number")


def parse(arguments: list[str]) -> Options:
    parser = Parser(
        prog="kraft",
        usage="kraft [OPTION]... [FILE]...\n       kraft -x [OPTION]... ARCHIVE [MEMBER]...",
        description="Compress or restore each FILE. With none, or with -, read standard input.",
        epilog="The exit status is 1 after an error, and otherwise 2 if a file was skipped.",
        add_help=False,
        allow_abbrev=False,
    )
    # argparse loses track of "--" among intermixed arguments.
    end = arguments.index("--") if "--" in arguments else len(arguments)
    parser.add_argument("files", nargs="*", help=argparse.SUPPRESS)
    _add_actions(parser)
    # As in xz, --keep is also the long form of -k.
    lossy = any(each.partition("=")[0] in _LOSSY_OPTIONS for each in arguments[:end])
    _add_files(parser, lossy)
    _add_checkpoints(parser, lossy)
    _add_rest(parser)
    parser.set_defaults(action=None, level=6, remove=False, prune=0.0, keep=[])
    given = vars(parser.parse_intermixed_args(arguments[:end]))
    given["files"] = given["files"] + arguments[end + 1 :] or [STANDARD_STREAM]
    given["action"] = given["action"] or ("decompress" if given["salvage"] else "compress")
    given["archive"], given["wanted"] = given["action"] == "archive", []
    if given["archive"]:
        given["action"] = "compress"
    elif given["action"] == "extract":
        given["files"], given["wanted"] = given["files"][:1], given["files"][1:]
    given["verbosity"] = given.pop("verbose") - given.pop("quiet")
    if given["output"] == STANDARD_STREAM:
        given.update(output=None, stdout=True)
    options = Options(**given)
    if problem := _conflict(options):
        parser.error(problem)
    return options


def _conflict_over_folders(options: Options) -> str | None:
    extracting = options.action == "extract"
    if options.members and options.action != "list":
        return "--members goes with -l"
    if (options.archive or extracting) and (options.remove or options.recursive):
        return "-a and -x take whole folders, and remove nothing; leave out -r and --rm"
    if options.archive and (STANDARD_STREAM in options.files or options.is_lossy):
        return "-a takes the name of a folder, and keeps it exactly"
    if options.archive and options.stdout and len(options.files) > 1:
        return "-a with -c takes one folder, since tar would stop after the first"
    if extracting and options.output:
        return "-x writes into the current folder, or into --output-dir; -c prints the files"
    return None


def _conflict(options: Options) -> str | None:
    if "" in (options.output, options.output_dir, options.html):
        return "the name of the output is empty"
    if options.output and (len(options.files) > 1 or options.recursive):
        return "-o takes one input; use --output-dir or -c for several"
    if problem := _conflict_over_folders(options):
        return problem
    if options.action == "compile" and options.files != [STANDARD_STREAM]:
        return "--compile takes no files"
    if options.resume and (options.action != "compress" or options.stdout):
        return "--resume goes with compressing into a file"
    if options.resume and (options.is_lossy or options.embed_model):
        return "--resume cannot go with --embed-model or a lossy option; leave one out"
    if options.json and options.action not in ("list", "explain"):
        return "--json goes with -l or --explain"
    if options.html and options.action != "explain":
        return "--html goes with --explain"
    if options.html and (len(options.files) > 1 or options.recursive):
        return "--html takes one input"
    if options.html == STANDARD_STREAM and options.json:
        return "--html and --json cannot both write to standard output"
    if options.action == "explain" and (options.output or options.output_dir or options.remove):
        return "--explain writes no archive and removes nothing; --html names its page"
    if options.salvage and options.action not in ("decompress", "test"):
        return "--salvage goes with -d or -t"
    # When restoring it is ignored, as the level is, since `tar -I` passes the same options then.
    if options.embed_model and options.model is None and not options.takes_archives:
        return "--embed-model goes with --model"
    if options.lossy_method and options.lossy_bits is None:
        return "--lossy-method goes with --lossy-bits"
    if options.is_lossy and options.action != "compress":
        return "--lossy-bits and --prune apply to compressing only"
    if options.is_lossy and options.remove:
        return "--rm would leave only an approximation of the source; leave it out"
    if options.is_lossy and options.base:
        return "a lossy archive cannot have a --base; choose one of the two"
    return None
