"""Write prepared events as Parquet, h5ad or FCS, a part at a time."""

from typing import BinaryIO

from cytodist.errors import needs_extra
from cytodist.export.events import PreparedEvents
from cytodist.results.events import EventFormat


def write_events(events: PreparedEvents, format: EventFormat, file: BinaryIO) -> None:
    """Write to a file that can also be read and can seek. Each format's library is imported when it is needed."""
    match format:
        case "parquet":
            from cytodist.export.parquet import write_parquet as write
        case "fcs":
            from cytodist.export.fcs import write_archive as write
        case "h5ad":
            with needs_extra("anndata", "AnnData"):
                from cytodist.export.h5ad import write_h5ad as write
    write(events, file)
