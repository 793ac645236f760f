"""Tables and logs as the encoder plans them and under any plans, and Zstandard."""

import random

from archives import prose
from golden.parts import compressed, of_pieces
from tables import as_csv, log_lines, order_rows, payload_of, recoded, table_of, with_any_plans

from kraft.models.columns.symbols import Feature
from kraft.models.columns.tree import Coder, ColumnType
from kraft.models.mixing.notation import parse_recipe
from kraft.models.piece import Codec


def every_feature():
    names = [each.name.lower() for each in Feature]
    contexts = " ".join("+".join(names[first : first + 3]) for first in range(0, len(names), 3))
    return parse_recipe(contexts, "node+known", "", "", Feature, slot_bits=12)


def _with_any_plans(data, seed, coder=None):
    table = with_any_plans(table_of(data), random.Random(seed), every_feature(), coder)
    return Codec.COLUMNS, recoded(table), data


def _with_plain_plans(data):
    table = table_of(data)
    columns = table.tree.columns
    long = (columns["count"] > 2000) & (columns["type"] != ColumnType.CONSTANT)
    for name, value in {"coder": Coder.STATIC, "recents": 0, "novelty": 0, "prediction": 2}.items():
        columns[name][long] = value
    columns["differenced"][long] = 1
    return Codec.COLUMNS, recoded(table), data


def files():
    yield compressed("zstd-prose.kft", prose(3000), 1)
    table, log = as_csv(order_rows(1100)), b"".join(log_lines(260))
    yield compressed("columns-table.kft", table, 1)
    yield of_pieces("columns-log.kft", [(Codec.COLUMNS, payload_of(log, 9), log)])
    counts = as_csv((n, n * n % 7, -n // 50, "ab\0"[n % 3]) for n in range(2100))
    yield of_pieces("columns-plans.kft", [_with_any_plans(counts, seed) for seed in range(3)])
    static = [_with_any_plans(counts, seed, Coder.STATIC) for seed in range(2)]
    yield of_pieces("columns-static.kft", [*static, _with_plain_plans(counts)])
    yield of_pieces("columns-links.kft", [_with_any_plans(log[:6000], seed) for seed in range(3)])
