"""A spillover matrix saved as a table."""

import numpy as np

from cytodist.errors import ReadError
from cytodist.limits import DEFAULT_LIMITS
from cytodist.names import name_key
from cytodist.readers.draft import named_channel
from cytodist.readers.table import read_table
from cytodist.sample import Spillover


def read_spillover(data: bytes) -> Spillover:
    """Read a square table of fractions or percentages, with or without row names."""
    table = read_table(data, DEFAULT_LIMITS)
    size = len(table.lines)
    first = len(table.names) - size
    if first not in (0, 1) or not size:
        raise ReadError(f"A spillover table must be square, but it has {size} rows and {len(table.names)} columns.")
    for column in range(first, len(table.names)):
        for row in table.numbers[column].is_finite().fill_null(False).not_().arg_true().head(1):
            raise table.not_a_number(column, row)
    channels = [named_channel(name.lstrip("# ")).name for name in table.names[first:]]
    matrix = np.column_stack([column.to_numpy() for column in table.numbers[first:]])
    rows = [name_key(named_channel(name or "").name) for name in table.texts(0)]
    if first and sorted(rows) == sorted(map(name_key, channels)):
        matrix = matrix[[rows.index(name_key(channel)) for channel in channels]]
    if np.allclose(np.diag(matrix), 100):
        matrix = matrix / 100
    return Spillover(channels=channels, matrix=matrix.tolist())
