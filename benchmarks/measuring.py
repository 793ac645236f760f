"""What the benchmarks share: timing by the clock, and tables in Markdown."""

import functools
import time


def timed(function, *arguments, **options):
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def best_of(runs, function, *arguments, **options):
    """The result, and the seconds of the fastest of so many calls."""
    times = []
    for _ in range(runs):
        result = None  # So that a large one is not freed within the time.
        result, seconds = timed(function, *arguments, **options)
        times.append(seconds)
    return result, min(times)


def round_trip(compress, decompress, data, runs=1):
    """The size of an archive that is shown to restore `data`, and the best seconds each way."""
    stored, writing = best_of(runs, compress, data)
    restored, reading = best_of(runs, decompress, stored)
    assert restored == data
    return len(stored), writing, reading


def measured(data, level=6, runs=1):
    """The `round_trip` of kraft on one thread."""
    import kraft

    compress = functools.partial(kraft.compress, level=level, threads=1)
    return round_trip(compress, functools.partial(kraft.decompress, threads=1), data, runs)


def print_table(header, rows):
    rows = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    for first, *rest in rows:
        print("|", " | ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]), "|")
    print()
