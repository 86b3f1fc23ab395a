"""Read a spillover matrix that was saved as a table."""

import numpy as np

from cytodist.errors import ReadError
from cytodist.io.parsed_sample import named_channel
from cytodist.io.table import read_text_table
from cytodist.limits import DEFAULT_LIMITS
from cytodist.sample import Spillover
from cytodist.text.names import name_key


def read_spillover(data: bytes) -> Spillover:
    """Read a square table of fractions or percentages, with or without row names."""
    table = read_text_table(data, DEFAULT_LIMITS)
    texts = [k for k, numbers in enumerate(table.numbers) if not numbers.count() or not table.names[k]]
    columns = [k for k in range(len(table.names)) if k not in texts]
    if len(columns) != len(table.lines) or not columns:
        raise ReadError(f"A spillover table must be square, not {len(table.lines)} rows by {len(columns)} channels.")
    for column in columns:
        for row in table.numbers[column].is_finite().fill_null(False).not_().arg_true().head(1):
            raise table.not_a_number(column, row)
    channels = [named_channel(table.names[k].lstrip("# ")).name for k in columns]
    matrix = np.column_stack([table.numbers[k].to_numpy() for k in columns])
    for column in texts:  # If a column of text names the rows, put them in the order of the columns.
        rows = [name_key(named_channel(name or "").name) for name in table.texts(column)]
        if sorted(rows) == sorted(map(name_key, channels)):
            matrix = matrix[[rows.index(name_key(channel)) for channel in channels]]
            break
    matrix = matrix / (100 if np.allclose(np.diag(matrix), 100) else 1)
    if not np.allclose(np.diag(matrix), 1, atol=0.01):
        raise ReadError("A spillover table needs 1 or 100 all along its diagonal. Put its rows in the columns' order.")
    return Spillover(channels=channels, matrix=matrix.tolist())
