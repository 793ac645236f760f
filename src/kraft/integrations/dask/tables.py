"""Read partitions as one data frame, with the columns and types of the first rows."""

import contextlib
import functools
import io
from collections.abc import Sequence
from typing import Any

from kraft.api.bases import BasePath
from kraft.api.models import ModelSource
from kraft.integrations.dask.files import UrlPath
from kraft.integrations.dask.partitions import can_cut, find_archives, partition_tasks

_SAMPLE, _OPENING_ROWS = 1 << 18, 32
_BY_POSITION = "chunksize", "index_col", "iterator", "lineterminator", "nrows", "skipfooter"


def _table(
    options: dict[str, Any],
    opening: tuple[bytes, int],
    meta: Any,
    data: bytes,
    encoding: str,
    is_first: bool,
) -> Any:
    """pandas takes the number of fields and the form of dates from the first rows that it sees.

    So later partitions are read behind the table's `opening` lines, whose rows are then dropped.
    """
    import pandas

    lines, rows = (b"", 0) if is_first else opening
    try:
        if not (is_first or lines):
            raise ValueError("the first lines do not end with a whole row")
        table = pandas.read_csv(io.BytesIO(lines + data), encoding=encoding, **options).iloc[rows:]
        if isinstance(table.index, pandas.RangeIndex) and table.index.start == rows:
            table = table.reset_index(drop=True)
        if list(table.columns) != list(meta.columns):
            raise ValueError(f"the columns are {list(table.columns)}, not {list(meta.columns)}")
        return table if len(table) else meta
    except ValueError as error:
        error.add_note(
            "Types come from the first lines; give others with dtype=. "
            "If quoted fields hold line ends, pass blocksize=None."
        )
        raise


def _opening(sample: bytes, encoding: str, options: dict[str, Any]) -> tuple[bytes, int]:
    """The header and some whole rows, and the number of those."""
    import pandas

    found, end = (b"", 0), 0
    for count, line in enumerate(io.BytesIO(sample), 1):
        end += len(line)
        # A cut may fall inside the header or a quoted field, so several are tried.
        if count.bit_count() <= 2 or end == len(sample):
            lines = sample[:end].removesuffix(b"\n") + b"\n"
            with contextlib.suppress(ValueError):
                found = lines, len(pandas.read_csv(io.BytesIO(lines), encoding=encoding, **options))
            if found[1] >= _OPENING_ROWS:
                break
    return found


def read_csv(
    urlpath: UrlPath | Sequence[UrlPath],
    *,
    blocksize: int | str | None = "128MiB",
    encoding: str = "utf-8",
    model: ModelSource = None,
    base: BasePath = None,
    storage_options: dict[str, Any] | None = None,
    **options: Any,
) -> Any:
    """A Dask data frame of the rows in one archive or many. `options` go to `pandas.read_csv`."""
    import dask.dataframe
    import pandas

    counts = (options.get(each) or 0 for each in ("header", "skiprows"))
    if any(each in options for each in _BY_POSITION) or not all(
        isinstance(each, int | str) for each in counts
    ):
        listed = ", ".join(_BY_POSITION)
        raise ValueError(f"partitions rule out {listed}, and lists as header or skiprows")
    archives = list(find_archives(urlpath, storage_options, base, model))
    first = archives[0]
    sample = first.lines(0, _SAMPLE if can_cut(encoding) else first.blocks.size)

    def head(**changes: Any) -> Any:
        return pandas.read_csv(io.BytesIO(sample), encoding=encoding, **options | changes)

    rows = max(sample.count(b"\n") // 2, 1) if len(sample) < first.blocks.size else None
    meta = head(nrows=rows).iloc[:0]
    names = list(head(nrows=0, usecols=None, parse_dates=None).columns)
    types = options.get("dtype") or {}
    if isinstance(types, dict):
        # Every partition gets the types of the sample, unless the caller says how to read them.
        own = {*types, *(options.get("converters") or ())}
        free = (name for name in meta.columns if not own & {name, names.index(name)})
        types = {name: meta.dtypes[name] for name in free if meta.dtypes[name].kind != "M"} | types
    meta = dask.dataframe.utils.clear_known_categories(meta)
    options |= {"dtype": types}
    opening = _opening(sample if can_cut(encoding) else b"", encoding, options)
    parse = functools.partial(_table, options, opening, meta)
    return dask.dataframe.from_delayed(partition_tasks(archives, blocksize, encoding, parse), meta)
