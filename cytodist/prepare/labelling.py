"""Apply a request's panel to the samples: its markers and kinds replace the ones from the files."""

from collections.abc import Sequence
from dataclasses import replace

from cytodist.errors import PreparationError
from cytodist.io.files import reading
from cytodist.io.kinds import Column, kinds_of
from cytodist.limits import DEFAULT_LIMITS
from cytodist.sample import Channel, DescribedSample, Header, Kind
from cytodist.specs.prepare import PanelTable, Prepare
from cytodist.text.messages import quoted
from cytodist.text.names import metal_tag, name_key, split_pulse

KINDS_OF_SIGNALS: tuple[Kind, ...] = ("marker", "detector", "unlabelled", "dna", "viability", "barcode", "bead")


def _key(name: str) -> str:
    """Return a form of the name in which `Nd142`, `142Nd` and `Nd142Di` agree."""
    return metal_tag(name) or name_key(name)


class _PanelLabels:
    """Labels channels from a panel.

    A marker channel that the panel leaves out, or gives no marker, becomes "unlabelled" and is not compared by default.
    """

    def __init__(self, panel: PanelTable) -> None:
        from cytodist.io.panel import read_panel  # Polars is slow to import.
        from cytodist.io.table import read_text_table

        with reading("prepare.panel.table"):
            rows = read_panel(read_text_table(panel.table.encode(errors="replace"), DEFAULT_LIMITS))
        self.rows = {_key(row.channel): row for row in rows}
        self.used: set[str] = set()

    def _labelled(self, channel: Channel) -> Channel:
        """Label one channel. A row for `PE` stands for whichever of `PE-A` and `PE-H` is in use."""
        is_signal = channel.kind in KINDS_OF_SIGNALS
        keys = [_key(channel.name), *([split_pulse(channel.name)[0]] if is_signal else [])]
        if not (key := next((key for key in keys if key in self.rows), None)):
            return replace(channel, kind="unlabelled") if channel.kind == "marker" else channel
        self.used.add(key)
        row = self.rows[key]
        if row.kind or not row.marker:
            return replace(channel, marker=row.marker, kind=row.kind or ("unlabelled" if is_signal else channel.kind))
        # The panel gives no kind, so the name and the marker decide it, as they would in a file. For example, FSC-A
        # stays "scatter" and DNA1 stays "dna". `kinds_of` judges columns together, so a typical marker is added.
        beside = Column("Nd142Di" if metal_tag(channel.name) else "FITC-A", "CD3", False)
        [kind, _] = kinds_of((Column(channel.name, row.marker, False), beside))
        return replace(channel, marker=row.marker, kind="marker" if kind == "twin" else kind)

    def apply(self, header: Header) -> Header:
        """Return a header with the panel's markers and kinds."""
        return header.model_copy(update={"channels": list(map(self._labelled, header.channels))})

    def check_all_found(self, example: Header) -> None:
        """Refuse a panel that gives a marker for a channel that no sample has, rather than ignore that marker."""
        if unknown := [row.channel for key, row in self.rows.items() if row.marker and key not in self.used]:
            raise PreparationError(
                f"prepare.panel names {quoted(unknown, 30)}, which no sample has. The first sample has "
                f"{quoted((channel.name for channel in example.channels), 60)}."
            )


def with_panel(spec: Prepare, samples: Sequence[DescribedSample]) -> Sequence[DescribedSample]:
    """Return the samples with the markers and kinds of the request's panel, if it has one."""
    if not spec.panel:
        return samples
    labels = _PanelLabels(spec.panel)
    labelled = [sample._replace(header=labels.apply(sample.header)) for sample in samples]
    if spec.channels is None or any("*" in label for label in spec.channels):
        labels.check_all_found(labelled[0].header)
    return labelled
