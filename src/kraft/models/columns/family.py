"""The row of tables and logs in the table of families."""

from kraft.models.columns import codec, costs
from kraft.models.table import Family

FAMILY = Family(codec.decode, lambda piece: codec.StoredTable(piece).memory(), costs.measure)
