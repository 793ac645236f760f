"""Take each file in turn: convert it, and remove it if that is safe."""

import functools
import os
import stat
import time
from pathlib import Path
from typing import IO, TYPE_CHECKING

from kraft.cli import listing
from kraft.cli.display import Display
from kraft.cli.options import Options
from kraft.cli.sources import (
    RefusedError,
    SkipError,
    Source,
    find_sources,
    open_source,
    reporting,
    seekable,
)
from kraft.cli.targets import Targets, print_text
from kraft.container.resources import Resources, check_model_unchanged
from kraft.support.text import size_text
from kraft.support.versions import Snapshot, version_of

if TYPE_CHECKING:
    from kraft.cli.parallel_files import Done


def run(options: Options, display: Display) -> None:
    """Do all that `options` ask. Faults go to `display`, and the next file still gets its turn."""
    sources = find_sources(options, display)
    if options.members:
        _list_members(sources, options, display)
    elif options.action == "list":
        _list(sources, options, display)
    elif resources := _load_resources(options, display):
        if options.action == "compile":
            from kraft.cli.compiling import fill_cache

            with reporting("--compile", display):
                fill_cache(display, resources.model)
        elif options.action == "explain":
            _explain(sources, options, display, resources)
        elif options.action == "extract":
            _extract(sources, options, display, resources)
        elif options.archive:
            _archive_all(sources, options, display, resources)
        else:
            _convert_all(sources, options, display, resources)


def _load_resources(options: Options, display: Display) -> Resources | None:
    from kraft.api.bases import resources_with
    from kraft.api.models import resolve_model
    from kraft.container.embedding import embeddable_file

    display.announce_compiling()
    with reporting("--model", display):
        loading = Snapshot(_files_named(options.model))
        model = resolve_model(options.model)
        if options.embed_model and not options.takes_archives:
            embeddable_file(model)
        resources = None
        with reporting("--base", display):
            resources = resources_with(
                options.threads, options.memory, options.base, model, options.embed_model
            )
        if resources:
            check_model_unchanged(loading)  # From here on, `resources` watches it.
        return resources
    return None


def _files_named(model: str | None) -> list[Path]:
    paths = [Path(model), *Path(model).glob("*")] if model else []
    return [path for path in paths if path.is_file()]


def _convert_all(
    sources: list[Source], options: Options, display: Display, resources: Resources
) -> None:
    from kraft.cli.parallel_files import work_ahead

    targets = Targets(options, resources)
    ahead = work_ahead(sources, options, targets, resources)
    for source in sources:
        with display.working(source.name, None, in_bytes=False):
            done = next(ahead)
        with reporting(source.name, display):
            _convert(source, done, options, display, targets, resources)
    targets.finish()


def _archive_all(
    sources: list[Source], options: Options, display: Display, resources: Resources
) -> None:
    from kraft.cli.archiving import Folder
    from kraft.cli.transfer import Transfer

    targets = Targets(options, resources)
    for source in sources:
        assert source.path
        with reporting(source.name, display):
            _refuse_needs_inside(source.path, resources)
            started, folder = time.monotonic(), Folder(source.path, display)
            transfer = Transfer(source.name, options, display, resources, to_check=False)
            with targets.open(source, source.path, public=folder.is_public) as target:
                folder.leave_out(target.file, targets.existing(source))
                with display.working(source.name, folder.size):
                    transfer.compress(folder.write_to, target.write, target.earlier)
            _report(source, folder.written, transfer.written_size, started, options, display)


def _refuse_needs_inside(folder: Path, resources: Resources) -> None:
    model = resources.model.files if resources.model and not resources.embed_model else []
    for path in *resources.base.files, *model:
        if path.resolve().is_relative_to(os.path.realpath(folder)):
            raise RefusedError(
                f"restoring would need {path}, which would be lost with the folder; "
                "keep the base and the model outside it"
            )


def _extract(
    sources: list[Source], options: Options, display: Display, resources: Resources
) -> None:
    from kraft.cli.extracting import extract

    for source in sources:
        with reporting(source.name, display), open_source(source, options) as file:
            extract(file, source.name, options, display, resources)


def _list_members(sources: list[Source], options: Options, display: Display) -> None:
    from kraft.api.members import read_index

    limits = Resources(options.threads, options.memory)
    load = functools.cache(lambda: _load_resources(options, display))
    with reporting("(stdout)", display), listing.MemberPrinter(options.json) as printer:
        for source in sources:
            with (
                reporting(source.name, display),
                open_source(source, options) as file,
                seekable(file) as stored,
            ):
                heading = source.name if len(sources) > 1 else None
                if members := read_index(stored, limits):
                    printer.print(members, source.name, heading)
                elif resources := load():
                    from kraft.cli.recovering import RecoveringReader

                    with RecoveringReader(stored, resources) as content:
                        members = content.scan(lambda text: display.error(f"{source.name}: {text}"))  # noqa: B023
                        printer.print(members, source.name, heading)


def _list(sources: list[Source], options: Options, display: Display) -> None:
    listings = []
    for source in sources:
        with reporting(source.name, display), open_source(source, options) as file:
            listings.append(listing.read_listing(file, source.name))
    text = listing.as_json(listings) if options.json else listing.as_table(listings)
    with reporting("(stdout)", display):
        print_text(text)


def _explain(
    sources: list[Source], options: Options, display: Display, resources: Resources
) -> None:
    from kraft.cli.explaining import Explainer

    explainer = Explainer(options, display, resources)
    for source in sources:
        with reporting(source.name, display):
            explainer.explain(source)
    with reporting("(stdout)", display):
        explainer.finish()


def _resources_for(
    status: os.stat_result, options: Options, resources: Resources, *, removing: bool
) -> Resources:
    """The base and the model are never removed, and never get an archive that needs themselves."""
    in_base, is_model = resources.base_file(status), resources.is_model(status)
    # An archive in the chain may be tested or restored like any other, as long as it stays.
    among_many = options.recursive and not options.takes_archives
    is_shard = in_base and resources.base.is_in_folder(in_base) and not options.takes_archives
    if in_base and (removing or among_many or is_shard):
        raise SkipError("it is the base, or part of it, which the archives need")
    if is_model and (removing or options.recursive):
        raise SkipError("it is the model, which the other archives need")
    alone = (in_base or is_model) and options.action == "compress"
    return resources.without_files() if alone else resources


def _convert(
    source: Source,
    done: "Done | None",
    options: Options,
    display: Display,
    targets: Targets,
    resources: Resources,
) -> None:
    from kraft.cli.transfer import Transfer

    started = time.monotonic()
    removing = options.remove and not options.salvage and bool(source.path) and targets.are_files
    with open_source(source, options, removing=removing) as file:
        status = os.fstat(file.fileno())
        resources = _resources_for(status, options, resources, removing=removing)
        if options.resume and _has_archive(source, file, targets):
            kept = "; --rm keeps it, since the archive was not decoded" * removing
            say = display.notice if removing else display.detail
            say(f"{source.name}: its archive matches{kept}")
            return
        transfer = Transfer(source.name, options, display, resources, to_check=removing)
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        with targets.open(source, file.fileno(), sync=removing) as target:
            with display.working(source.name, size):
                if done and done.version == version_of(status):
                    transfer, started = done.transfer, started - done.seconds
                    for part in done.parts:
                        target.write(part)
                else:
                    transfer.run(file, target.write, target.earlier)
            if transfer.is_lossy:
                target.refuse_lossy()
            if removing and target.file:
                with display.working(f"checking {target.name}", transfer.written_size):
                    transfer.check(target.file)
    if removing and source.path:
        if version_of(source.path.stat()) != version_of(status) or transfer.read_size != size:
            raise RefusedError(f"it changed while it was read, so it was kept beside {target.name}")
        if options.action == "compress":
            resources.check_unchanged()  # Syncing the output may have taken long.
        source.path.unlink()
    elif options.remove and source.path:
        display.notice(f"{source.name}: kept, as --rm needs all of its data in a new file")
    _report(source, transfer.read_size, transfer.written_size, started, options, display)


def _has_archive(source: Source, file: IO[bytes], targets: Targets) -> bool:
    from kraft.encoder.resuming import holds_data

    if not (path := targets.existing(source)) or not file.seekable():
        return False
    start = file.tell()
    with path.open("rb") as archive:
        matches = holds_data(archive, file)
    file.seek(start)
    return matches


def _report(
    source: Source, read: int, written: int, started: float, options: Options, display: Display
) -> None:
    sizes = (written, read) if options.action == "compress" else (read, written)
    display.detail(
        f"{source.name}: {size_text(read)} to {size_text(written)}, "
        f"ratio {listing.ratio_text(*sizes)}, {time.monotonic() - started:.1f} s"
    )
