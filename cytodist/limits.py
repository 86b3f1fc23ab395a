"""Every limit on input, and its default."""

from pydantic import BaseModel, Field

from cytodist.errors import LimitError, TooLargeError

MAX_BINS = 8192
MAX_COST_CELLS = 8192**2
"""The most entries in a cost matrix that a solver stores. That many take 0.5 GB."""
MAX_EMD_POINTS = 20_000
"""The most points on each side of an EMD. Above `MAX_COST_CELLS`, POT's lazy solver works without a cost matrix."""
MAX_BOOLEAN_CHANNELS = 63
MAX_PAIRWISE_EVENTS = 500_000
"""The most events for a diversity measure that visits every pair of events."""
MAX_KERNEL_EVENTS = 20_000
"""The most events that a density or a joint CDF may draw from one sample."""
MAX_JSON_DEPTH = 64
MAX_GATE_DEPTH = 24
MAX_EVALUATED_SAMPLES = 1000
MAX_ROBUST_CELLS = 4_000_000
"""The most values in the matrix of all summaries that robust correlation splits."""
MAX_VALUE = 1e150
"""The largest magnitude of a value or weight in a sample. Squares of much larger numbers overflow float64."""
MAX_METADATA_BYTES = 65_536
MAX_JSON_BYTES = 32 * 2**20
"""The largest JSON body of a request, unless that body is a sample."""
MAX_SIDE_FILE_BYTES = 256 * 2**20
"""The largest JSON sample, sample sheet or gate file. These are parsed in memory."""
MAX_SHEET_CELLS = 2_000_000
"""The most cells in a sample sheet. The API holds them all in memory while it matches the rows to samples."""
MAX_TEXT_TABLE_BYTES = 2**20
MAX_TEXT_TABLE_LINES = 2000
"""These two limit a spillover or panel table that is sent as text inside a request."""


class Limits(BaseModel):
    """The limits that an operator can change."""

    max_upload_bytes: int = Field(4 * 2**30, gt=0, description="Bytes in a request, or in an unpacked file")
    max_channels: int = Field(1024, gt=0, description="Columns in a sample")
    max_events: int = Field(200_000_000, gt=0, description="Events in a sample")
    max_samples: int = Field(10_000, gt=0, description="Samples in a job, a reference or an upload")
    max_memory_bytes: int = Field(12 * 2**30, gt=0, description="Estimated memory of one step of a job")
    max_queued_jobs: int = Field(1000, gt=0, description="Unfinished jobs of one project")

    def check(self, limit: str, value: int, what: str) -> None:
        """Raise LimitError if the value is over the named limit. `what` starts the message, with `{}` for the value."""
        maximum = getattr(self, limit)
        if value > maximum:
            error = TooLargeError if limit == "max_upload_bytes" else LimitError
            start = what.replace("{}", f"{value:,}", 1)
            raise error(f"{start}, past the limit of {maximum:,} (CYTODIST_{limit.upper()}).")


DEFAULT_LIMITS = Limits()
