"""Every limit on input, and its default."""

from pydantic import BaseModel, Field

from cytodist.errors import LimitError, TooLargeError

MAX_BINS = 8192
MAX_COST_CELLS = 8192**2
"""The largest cost matrix that a solver stores: 0.5 GB."""
MAX_EMD_POINTS = 20_000
"""Past `MAX_COST_CELLS`, POT's lazy solver works without a cost matrix on up to this many points a side."""
MAX_BOOLEAN_CHANNELS = 63
MAX_PAIRWISE_EVENTS = 500_000
"""For a diversity that visits every pair of events."""
MAX_KERNEL_EVENTS = 20_000
"""For densities and joint CDFs."""
MAX_JSON_DEPTH = 64
MAX_GATE_DEPTH = 24
MAX_EVALUATED_SAMPLES = 1000
MAX_ROBUST_CELLS = 4_000_000
MAX_VALUE = 1e150
"""Squares of larger numbers leave float64."""
MAX_METADATA_BYTES = 65_536
MAX_JSON_BYTES = 32 * 2**20
"""For the body of a request, other than a sample."""
MAX_SIDE_FILE_BYTES = 256 * 2**20
"""For JSON samples, sample sheets and gate files, which are parsed in memory."""
MAX_SHEET_CELLS = 2_000_000
"""The API holds a sample sheet's cells while it matches the rows to samples."""
MAX_TEXT_TABLE_BYTES = 2**20
MAX_TEXT_TABLE_LINES = 2000
"""For a spillover or panel table inside a request."""


class Limits(BaseModel):
    """The limits that an operator can change."""

    max_upload_bytes: int = Field(4 * 2**30, gt=0, description="One request, and one file once unpacked")
    max_channels: int = Field(1024, gt=0, description="Columns in a sample")
    max_events: int = Field(200_000_000, gt=0, description="Events in a sample")
    max_samples: int = Field(10_000, gt=0, description="Samples in a job, a reference or an upload")
    max_memory_bytes: int = Field(12 * 2**30, gt=0, description="Estimated memory of one step of a job")
    max_queued_jobs: int = Field(1000, gt=0, description="Unfinished jobs of one project")

    def check(self, limit: str, value: int, what: str) -> None:
        """Refuse a value past the named limit. `what` starts the message, with `{}` for the value."""
        maximum = getattr(self, limit)
        if value > maximum:
            error = TooLargeError if limit == "max_upload_bytes" else LimitError
            start = what.replace("{}", f"{value:,}", 1)
            raise error(f"{start}, past the limit of {maximum:,} (CYTODIST_{limit.upper()}).")


DEFAULT_LIMITS = Limits()
