"""Read FCS 2.0 to 3.2 and LMD files: find each data set's segments, and describe its channels."""

import io
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import BinaryIO, NamedTuple

from cytodist.errors import ReadError
from cytodist.io.fcs_data import GAIN_APPLIED, Parameter, blocks, byte_order, parameter
from cytodist.io.fcs_text import Keywords
from cytodist.io.kinds import Declared
from cytodist.io.parsed_sample import ParsedSample, check_shape
from cytodist.limits import Limits
from cytodist.sample import Channel, Header
from cytodist.text.messages import Notice
from cytodist.text.names import name_key

SIGNATURE = re.compile(rb"FCS\d\.\d")
_COULTER = re.compile(r"navios|gallios|cytomics|fc ?500|epics|aquios", re.IGNORECASE)
HEADER_BYTES = 58
DATA_OFFSETS_END = 42
"""The byte at which HEADER's offsets end.

From byte 10, four fields of 8 bytes give the first and last byte of TEXT and then of DATA.
"""
MAX_TEXT_BYTES = 32 * 2**20
DECLARING = ("TYPE", "FEATURE", "DET")
"""The suffixes of the $Pn keywords that fill the fields of a column's `Declared`, in order."""


class Span(NamedTuple):
    """A segment's first and last byte, counted from the start of its data set."""

    first: int
    last: int


class _Location(NamedTuple):
    """Where the events start (a byte offset), how many there are, and how many more would fit in the DATA segment."""

    start: int
    events: int
    unread: int


class _Column(NamedTuple):
    """What the keywords say about one column. Instances are immutable, so files with the same keywords share them."""

    stored: Parameter
    name: str
    marker: str | None
    voltage: float | None
    declared: Declared

    def new_channel(self) -> Channel:
        log_floor = self.stored.amplifier.lowest if self.stored.amplifier else None
        return Channel(self.name, self.marker, voltage=self.voltage, log_floor=log_floor)


@cache
def _keys(number: int) -> tuple[str, ...]:
    """Return all the keywords that describe the parameter with this number, which counts from 1."""
    return (
        "$DATATYPE",
        GAIN_APPLIED,
        *(f"$P{number}{suffix}" for suffix in (*"NSBREGV", *DECLARING, "DATATYPE", "ANALYTE")),
    )


@lru_cache(maxsize=1024)
def _column(number: int, *values: str | None) -> _Column:
    """Describe a column from the values of its `_keys`. Results are cached, since an experiment's files repeat them."""
    keywords = Keywords({key: value for key, value in zip(_keys(number), values, strict=True) if value is not None})
    marker, voltage = keywords.text(f"$P{number}S"), keywords.number(f"$P{number}V")
    name = keywords.text(f"$P{number}N") or marker or f"P{number}"
    marker = keywords.text(f"$P{number}ANALYTE") or marker
    declared = Declared(*(name_key(keywords.get(f"$P{number}{suffix}", "")) for suffix in DECLARING))
    stored = parameter(keywords, number, declared.type == "time" or name_key(name) in ("time", "hdr t"))
    return _Column(stored, name, marker, voltage, declared)


class _DataSet:
    """The HEADER and TEXT of the data set that starts at byte `base` of a file."""

    def __init__(self, file: BinaryIO, base: int) -> None:
        self.file, self.base = file, base
        self.size = file.seek(0, io.SEEK_END) - base
        header = self._bytes(Span(0, HEADER_BYTES - 1))
        self.version = header[:6]
        fields = [header[at : at + 8].strip() for at in range(10, DATA_OFFSETS_END, 8)]
        offsets = [int(field) if field.isdigit() else 0 for field in fields]
        self.text, self.header_data = Span(offsets[0], offsets[1]), Span(offsets[2], offsets[3])
        if len(header) < HEADER_BYTES or self.text.last > self.size:
            raise ReadError("It is truncated: the file ends before its keywords do. Copy or export it again.")
        if not self._holds_text(self.text):
            raise ReadError("Its HEADER does not say where its keywords are. The file is damaged: export it again.")
        self.keywords = Keywords.parse(self._bytes(self.text))
        supplement = self._span("$BEGINSTEXT", "$ENDSTEXT")
        # A supplemental TEXT segment is read only if it starts with the same delimiter as the primary TEXT segment.
        # If both segments have a keyword, the primary segment's value is used.
        if self._holds_text(supplement) and (more := self._bytes(supplement))[:1] == self._bytes(self.text)[:1]:
            self.keywords = Keywords(Keywords.parse(more) | self.keywords)

    def _bytes(self, span: Span) -> bytes:
        self.file.seek(self.base + span.first)
        return self.file.read(span.last - span.first + 1)

    def _holds_text(self, span: Span) -> bool:
        """Tell whether a span could be a TEXT segment: after HEADER's offsets, inside the file and not too long."""
        return DATA_OFFSETS_END <= span.first < span.last <= min(self.size, span.first + MAX_TEXT_BYTES)

    def _span(self, first: str, last: str) -> Span:
        """Return the span that two keywords give."""
        return Span(int(self.keywords.number(first) or 0), int(self.keywords.number(last) or 0))

    def locate(self, width: int) -> _Location:
        """Find the events, each of which takes `width` bytes.

        HEADER and TEXT both say where DATA is, and either can be wrong. A span whose length matches $TOT is preferred
        to a longer span. If both are equally good, HEADER's span is used. A length that is off by one byte still
        matches, since many programs that write FCS files make that mistake.
        """
        spans = [self.header_data, self._span("$BEGINDATA", "$ENDDATA")]
        spans = [s for s in spans if s.first >= HEADER_BYTES and not self.text.first <= s.first < self.text.last]
        declared = self.keywords.whole("$TOT") if "$TOT" in self.keywords else None
        if declared == 0:
            return _Location(start=0, events=0, unread=0)
        if not spans:
            raise ReadError("Neither its HEADER nor its keywords say where its events are. Export it again.")
        roomy, is_truncated = [], False
        for start, last in spans:
            length = (last or self.size - 1) - start + 1
            events = max(0, (length + 1) // width) if declared is None else declared
            spare = length - events * width
            if spare < -1:
                continue
            location = _Location(start, events, unread=min(length, self.size - start) // width - events)
            if start + events * width > self.size:
                is_truncated = True
            elif spare <= 1:
                return location
            else:
                roomy.append(location)
        if roomy and not is_truncated:
            return roomy[0]
        if is_truncated or max(last for _, last in spans) > self.size:
            raise ReadError(
                f"It is truncated: the file ends at byte {self.size:,}, before its events do. Copy it again."
            )
        if declared is None:
            raise ReadError("Its DATA segment ends before it starts. The file is damaged: export it again.")
        raise ReadError(f"Its DATA segment is too short for the {declared:,} events of $TOT. Export it again.")

    def parsed(self, limits: Limits) -> ParsedSample:
        """Describe the data set as a sample. Its events are not read until its blocks are asked for."""
        keywords = self.keywords
        if keywords.get("$MODE", "L").upper() != "L":
            raise ReadError("It holds histograms, not events ($MODE is not L). Export it in list mode.")
        check_shape(1, keywords.whole("$PAR"), limits)
        columns = [_column(n, *map(keywords.get, _keys(n))) for n in range(1, keywords.whole("$PAR") + 1)]
        parameters = [column.stored for column in columns]
        start, events, unread = self.locate(sum(p.size for p in parameters))
        channels = [column.new_channel() for column in columns]
        header = Header(
            events=events,
            channels=channels,
            spillover=keywords.spillover([channel.name for channel in channels]),
            instrument=keywords.text("$CYT"),
            serial_number=keywords.text("$CYTSN") or keywords.text("CYTNUM"),
            original_file=keywords.text("$FIL"),
            time_step=keywords.number("$TIMESTEP") or 1,
        )
        if not header.spillover and (keyword := keywords.other_matrix()):
            header.unused_matrix = keyword
            message = (
                f"Its compensation values in {keyword} are not applied, since the instrument may have applied them."
            )
            header.warnings.append(Notice(code="matrix_not_applied", message=message))
        if unread > 0:
            message = f"The {events:,} events that $TOT declares were read, but DATA has room for {unread:,} more."
            header.warnings.append(Notice(code="spare_data", message=message))
        order = "<" if all(p.type == "A" or p.size == 1 for p in parameters) else byte_order(keywords)
        declared = [column.declared for column in columns]
        return ParsedSample(header, blocks(self.file, self.base + start, events, parameters, order), declared=declared)

    def repeats(self, earlier: "_DataSet") -> bool:
        """Tell whether this data set is the second half of a Coulter LMD file.

        That half repeats the events of the `earlier` data set, as raw values and without their labels.
        """
        is_coulter = earlier.version < self.version or _COULTER.search(earlier.keywords.get("$CYT", "")) is not None
        return earlier.base == 0 and is_coulter and self.keywords.number("$TOT") == earlier.keywords.number("$TOT")

    def following(self) -> "_DataSet | None":
        """Return the next data set, or None. Programs that rewrite a file can leave a $NEXTDATA that leads nowhere."""
        offset = int(self.keywords.number("$NEXTDATA") or 0)
        if self.text.last <= offset < self.size and SIGNATURE.match(self._bytes(Span(offset, offset + 5))):
            return _DataSet(self.file, self.base + offset)
        return None


def read_fcs(file: BinaryIO, limits: Limits) -> Iterator[ParsedSample]:
    """Yield a sample for each data set that has events. Refuse the file if no data set has any."""
    data_set: _DataSet | None = _DataSet(file, 0)
    seen = found = 0
    while data_set:
        seen += 1
        limits.check("max_samples", seen, "It has at least {} data sets")
        parsed, following = data_set.parsed(limits), data_set.following()
        if not following and data_set.keywords.number("$NEXTDATA"):
            message = "$NEXTDATA points to a further data set that is not in the file."
            parsed.header.warnings.append(Notice(code="missing_data_set", message=message))
        if parsed.header.events or not (following or found):
            check_shape(parsed.header.events, len(parsed.header.channels), limits)
            found += 1
            yield parsed
        data_set = following.following() if following and following.repeats(data_set) else following
