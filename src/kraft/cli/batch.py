"""Take each file in turn: convert it, and remove it if that is safe."""

import contextlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kraft.cli import listing
from kraft.cli.display import Display
from kraft.cli.options import Options
from kraft.cli.sources import RefusedError, SkipError, Source, find_sources, open_source
from kraft.cli.targets import Targets, print_text
from kraft.container.resources import Resources, check_model_unchanged
from kraft.errors import KraftError
from kraft.support.text import size_text
from kraft.support.versions import Snapshot, version_of

if TYPE_CHECKING:
    from kraft.cli.parallel_files import Done


def run(options: Options, display: Display) -> None:
    """Do all that `options` ask. Faults go to `display`, and the next file still gets its turn."""
    sources = find_sources(options, display)
    if options.action == "list":
        _list(sources, options, display)
        return
    from kraft.api.bases import resources_with
    from kraft.api.models import resolve_model
    from kraft.cli.transfer import CompileNotice
    from kraft.container.embedding import embeddable_file

    CompileNotice(display).install()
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
            work = _explain if options.action == "explain" else _convert_all
            work(sources, options, display, resources)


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


@contextlib.contextmanager
def reporting(name: str, display: Display) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except SkipError as reason:
        display.warning(f"{name}: skipped, because {reason}")
    except (KraftError, RefusedError) as error:
        display.error(f"{name}: {error}")
    except OSError as error:
        display.error(f"{error.filename or name}: {error.strerror or error}")
    except MemoryError:
        display.error(f"{name}: out of memory; use fewer threads (-T) or set a limit (-M)")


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
        transfer = Transfer(source.name, options, display, resources, to_check=removing)
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        with targets.open(source, file, sync=removing) as target:
            with display.working(source.name, size):
                if done and done.version == version_of(status):
                    transfer, started = done.transfer, started - done.seconds
                    for part in done.parts:
                        target.write(part)
                else:
                    transfer.run(file, target.write)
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
    sizes = transfer.read_size, transfer.written_size
    ratio = listing.ratio_text(*(sizes[::-1] if options.action == "compress" else sizes))
    display.detail(
        f"{source.name}: {size_text(sizes[0])} to {size_text(sizes[1])}, ratio {ratio}, "
        f"{time.monotonic() - started:.1f} s"
    )
