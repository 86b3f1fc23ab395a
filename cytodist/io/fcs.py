"""FCS 2.0 to 3.2 and LMD files: find each data set's segments, and describe its channels."""

import io
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, BinaryIO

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
MAX_TEXT_BYTES = 32 * 2**20
DECLARING = ("TYPE", "FEATURE", "DET")
"""The keywords that make up a column's `Declared`."""
Span = tuple[int, int]
"""A segment's first and last byte, counted from the start of its data set."""


@cache
def _keys(number: int) -> tuple[str, ...]:
    return (
        "$DATATYPE",
        GAIN_APPLIED,
        *(f"$P{number}{suffix}" for suffix in (*"NSBREGV", *DECLARING, "DATATYPE", "ANALYTE")),
    )


@lru_cache(maxsize=1024)
def _column(number: int, *values: str | None) -> tuple[Parameter, tuple[Any, ...], Declared]:
    """Return how a column is stored, its channel's fields and its declared type. An experiment's files share these."""
    keywords = Keywords({key: value for key, value in zip(_keys(number), values, strict=True) if value is not None})
    marker, voltage = keywords.text(f"$P{number}S"), keywords.number(f"$P{number}V")
    name = keywords.text(f"$P{number}N") or marker or f"P{number}"
    marker = keywords.text(f"$P{number}ANALYTE") or marker
    declared = Declared(*(name_key(keywords.get(f"$P{number}{suffix}", "")) for suffix in DECLARING))
    stored = parameter(keywords, number, declared.type == "time" or name_key(name) in ("time", "hdr t"))
    return stored, (name, marker, "marker", None, voltage, stored.amplifier[1] if stored.amplifier else None), declared


class _DataSet:
    """One data set's HEADER and TEXT."""

    def __init__(self, file: BinaryIO, base: int) -> None:
        self.file, self.base = file, base
        self.size = file.seek(0, io.SEEK_END) - base
        header = self._bytes((0, HEADER_BYTES - 1))
        self.version = header[:6]
        fields = [header[at : at + 8].strip() for at in range(10, 42, 8)]
        offsets = [int(field) if field.isdigit() else 0 for field in fields]
        self.text, self.header_data = (offsets[0], offsets[1]), (offsets[2], offsets[3])
        if len(header) < HEADER_BYTES or self.text[1] > self.size:
            raise ReadError("It is truncated: the file ends before its keywords do. Copy or export it again.")
        if not self._holds_text(self.text):
            raise ReadError("Its HEADER does not say where its keywords are. The file is damaged: export it again.")
        self.keywords = Keywords.parse(self._bytes(self.text))
        supplement = self._span("$BEGINSTEXT", "$ENDSTEXT")
        if self._holds_text(supplement) and (more := self._bytes(supplement))[:1] == self._bytes(self.text)[:1]:
            self.keywords = Keywords(Keywords.parse(more) | self.keywords)

    def _bytes(self, span: Span) -> bytes:
        self.file.seek(self.base + span[0])
        return self.file.read(span[1] - span[0] + 1)

    def _holds_text(self, span: Span) -> bool:
        return 42 <= span[0] < span[1] <= min(self.size, span[0] + MAX_TEXT_BYTES)

    def _span(self, first: str, last: str) -> Span:
        return int(self.keywords.number(first) or 0), int(self.keywords.number(last) or 0)

    def locate(self, width: int) -> tuple[int, int, int]:
        """Return where the events start, how many there are, and how many more DATA has room for.

        HEADER and TEXT both give DATA's place, and either can be wrong. The one that matches $TOT
        wins, then one with room to spare; HEADER wins a tie. Many writers are off by one byte.
        """
        spans = [self.header_data, self._span("$BEGINDATA", "$ENDDATA")]
        spans = [(a, b) for a, b in spans if a >= HEADER_BYTES and not self.text[0] <= a < self.text[1]]
        declared = self.keywords.whole("$TOT") if "$TOT" in self.keywords else None
        if declared == 0:
            return 0, 0, 0
        if not spans:
            raise ReadError("Neither its HEADER nor its keywords say where its events are. Export it again.")
        fits, cut = [], False
        for start, last in spans:
            length = (last or self.size - 1) - start + 1
            events = max(0, (length + 1) // width) if declared is None else declared
            spare = length - events * width
            cut |= spare >= -1 and start + events * width > self.size
            if spare >= -1 and start + events * width <= self.size:
                fits.append((abs(spare) > 1, start, events, (min(length, self.size - start) // width) - events))
        if fits and not (cut and all(fit[0] for fit in fits)):
            return min(fits, key=lambda fit: fit[0])[1:]
        if cut or max(last for _, last in spans) > self.size:
            raise ReadError(
                f"It is truncated: the file ends at byte {self.size:,}, before its events do. Copy it again."
            )
        raise ReadError(f"Its DATA segment is too short for the {declared:,} events of $TOT. Export it again.")

    def parsed(self, limits: Limits) -> ParsedSample:
        keywords = self.keywords
        if keywords.get("$MODE", "L").upper() != "L":
            raise ReadError("It holds histograms, not events ($MODE is not L). Export it in list mode.")
        check_shape(1, keywords.whole("$PAR"), limits)
        columns = [_column(n, *map(keywords.get, _keys(n))) for n in range(1, keywords.whole("$PAR") + 1)]
        parameters = [stored for stored, _, _ in columns]
        start, events, unread = self.locate(sum(p.size for p in parameters))
        channels = [Channel(*fields) for _, fields, _ in columns]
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
            message = f"DATA has room for {unread:,} more events than the {events:,} that $TOT declares and were read."
            header.warnings.append(Notice(code="spare_data", message=message))
        order = "<" if all(p.type == "A" or p.size == 1 for p in parameters) else byte_order(keywords)
        declared = [own for _, _, own in columns]
        return ParsedSample(header, blocks(self.file, self.base + start, events, parameters, order), declared=declared)

    def repeats(self, earlier: "_DataSet") -> bool:
        """Tell whether this is the second half of a Coulter LMD file: the same events, raw and without their labels."""
        is_coulter = earlier.version < self.version or _COULTER.search(earlier.keywords.get("$CYT", "")) is not None
        return earlier.base == 0 and is_coulter and self.keywords.number("$TOT") == earlier.keywords.number("$TOT")

    def following(self) -> "_DataSet | None":
        """Return the next data set. Programs that rewrite a file leave stale pointers, which lead to none."""
        offset = int(self.keywords.number("$NEXTDATA") or 0)
        if self.text[1] <= offset < self.size and SIGNATURE.match(self._bytes((offset, offset + 5))):
            return _DataSet(self.file, self.base + offset)
        return None


def read_fcs(file: BinaryIO, limits: Limits) -> Iterator[ParsedSample]:
    """Yield a draft for each data set that has events."""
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
