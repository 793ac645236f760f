"""Compress on a Dask cluster, and read one archive as many partitions.

Every worker must reach the files under the same names, through fsspec.
"""

from kraft.integrations.dask.compressing import compress
from kraft.integrations.dask.partitions import read_text
from kraft.integrations.dask.tables import read_csv

__all__ = ["compress", "read_csv", "read_text"]
