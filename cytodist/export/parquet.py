"""Write prepared events as Parquet."""

from collections.abc import Iterator
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from cytodist.export.events import PreparedEvents


def write_parquet(events: PreparedEvents, file: BinaryIO) -> None:
    sample, event, *others = events.result.column_names
    schema, names = pl.Schema({sample: pl.String, event: pl.Int64, **dict.fromkeys(others, pl.Float64)}), events.names

    def frames(*_: object) -> Iterator[pl.DataFrame]:
        for part in events.parts():
            labels = pl.Series([names[part.sample]]).new_from_index(0, len(part.table))
            columns = [labels, part.table[:, 0].astype(int), *part.table.T[1:].copy()]
            yield pl.DataFrame(dict(zip(schema, columns, strict=True)))

    # Measured values hardly shrink, so the quickest compression is used.
    source = register_io_source(frames, schema=schema)
    source.sink_parquet(file, compression="snappy", metadata={"cytodist": events.description})
