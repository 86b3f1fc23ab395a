"""Find the same channel in every sample: by name or marker, never by position."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cytodist.errors import PreparationError
from cytodist.sample import Channel
from cytodist.text.messages import Notice, listed, notice_if, quoted
from cytodist.text.names import marker_key, name_key, split_heading

NEVER_SIGNALS = ("scatter", "time", "width", "instrument", "index", "label")


class Panel:
    """One sample's channels, under the job's aliases. Samples with the same channels share a panel."""

    def __init__(self, sample: str, channels: Sequence[Channel], aliases: Mapping[str, str]) -> None:
        by_name = {name_key(old): new for old, new in aliases.items()}
        by_marker = {marker_key(old): new for old, new in aliases.items() if marker_key(old)}
        self.sample, self.channels = sample, channels
        self.names = [by_name.get(name_key(channel.name), channel.name) for channel in channels]
        self._named: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            self._named.setdefault(name_key(name), []).append(column)
        self.markers: list[str | None] = []
        for channel, name in zip(channels, self.names, strict=True):
            labelled = channel.marker and name_key(channel.marker) != name_key(channel.name)
            marker = channel.marker if labelled and marker_key(channel.marker or "") else None
            renamed = None if name != channel.name else marker
            self.markers.append(by_marker.get(marker_key(marker), renamed) if marker else None)
        self.antigens = [
            marker_key(m, name) if m else marker_key(name) for m, name in zip(self.markers, self.names, strict=True)
        ]

    def _one(self, label: str, columns: list[int]) -> int | None:
        """Choose among equals: a marker before its twin, then the exact spelling."""
        columns = [k for k in columns if self.channels[k].kind != "twin"] or columns
        columns = [k for k in columns if label in (self.names[k], self.markers[k])] or columns
        if len(columns) > 1:
            names = quoted(self.channels[k].name for k in columns)
            raise PreparationError(f"In '{self.sample}', '{label}' could mean any of {names}. Name just one.")
        return columns[0] if columns else None

    def by_name(self, label: str) -> int | None:
        columns = self._named.get(name_key(label), [])
        return columns[0] if len(columns) == 1 else self._one(label, columns)

    def by_marker(self, label: str) -> int | None:
        key = marker_key(label)
        return self._one(label, [k for k, antigen in enumerate(self.antigens) if key and antigen == key])

    def find(self, label: str) -> int | None:
        """Find what a person typed: a name, a marker, or a word of one such as CD4 for `CD4 FITC`."""
        for search, text in ((self.by_name, label), (self.by_name, split_heading(label)[0]), (self.by_marker, label)):
            if (column := search(text)) is not None:
                return column
        if original := [k for k, channel in enumerate(self.channels) if channel.name == label]:
            return self._one(label, original)
        texts = (marker or name for marker, name in zip(self.markers, self.names, strict=True))
        words = (map(marker_key, text.replace("_", " ").split()) for text in texts)
        return self._one(label, [k for k, keys in enumerate(words) if (marker_key(label) or label) in keys])

    def matching(self, pattern: str) -> list[str]:
        """Return the names of the channels whose name or marker fits a pattern, in which `*` stands for any text.

        Only channels that can be compared count: not scatter, time or bookkeeping, unless nothing else fits.
        """
        literal = re.sub(r"[\[?]", r"[\g<0>]", pattern.casefold())
        texts = zip(self.names, self.markers, strict=True)
        found = [k for k, own in enumerate(texts) if any(fnmatchcase(text.casefold(), literal) for text in own if text)]
        signals = [k for k in found if self.channels[k].kind not in NEVER_SIGNALS]
        best = [k for k in signals if self.channels[k].kind != "twin"]
        return [self.names[k] for k in best or signals or found]

    def require(self, label: str, purpose: str) -> int:
        column = self.find(label)
        if column is None:
            raise PreparationError(f"'{self.sample}' has no channel '{label}' {purpose}. {self.listing()}")
        return column

    def listing(self) -> str:
        pairs = zip(self.names, self.markers, strict=True)
        return f"It has {listed((f'{name} ({marker})' if marker else name for name, marker in pairs), 60)}."


@dataclass
class Selection:
    """The job's channels, and the column of each in each panel."""

    labels: list[str]
    """How the resolved spec asks for each."""
    names: list[str]
    markers: list[str | None]
    columns: list[list[int | None]]
    warnings: list[Notice]


def _default_labels(panels: Sequence[Panel], by_marker: bool) -> list[str]:
    """Every marker channel of any panel: by its name, or by its marker where detectors differ."""
    labels: list[str] = []
    unused = {name_key(p.names[k]) for p in panels for k, c in enumerate(p.channels) if c.kind == "unlabelled"}
    for panel in panels:
        taken = {panel.by_name(label) for label in labels} | {panel.by_marker(label) for label in labels}
        for column, channel in enumerate(panel.channels):
            name, marker = panel.names[column], panel.markers[column]
            is_unused = not marker and name_key(name) in unused  # A control with no labels follows the stained tubes.
            if channel.kind == "marker" and column not in taken and not is_unused:
                moves = by_marker or any(other.by_name(name) is None for other in panels)
                follows = marker and moves and (by_marker or all(o.by_marker(marker) is not None for o in panels))
                labels.append(marker if marker and follows else name)
    return labels


def _expanded(wanted: Sequence[str], panels: Sequence[Panel]) -> list[str]:
    """Put the names that fit it in place of each wildcard. A `*` that is part of a channel's own name is none."""
    labels: list[str] = []
    for label in wanted:
        if "*" not in label or any(label in (*panel.names, *panel.markers) for panel in panels):
            labels.append(label)
            continue
        names = [name for panel in panels for name in panel.matching(label)]
        if not names:
            raise PreparationError(f"No channel of '{panels[0].sample}' fits '{label}'. {panels[0].listing()}")
        for name in names:
            panel = next(panel for panel in panels if name in panel.names)
            chosen = {panel.find(other) for other in (*labels, *wanted) if "*" not in other or other in labels}
            labels += [] if panel.by_name(name) in chosen else [name]
    return labels


def _no_markers(panel: Panel) -> PreparationError:
    if any(channel.kind == "detector" for channel in panel.channels):
        return PreparationError(
            f"'{panel.sample}' holds the raw detectors of a spectral cytometer. Send the unmixed file, or name the "
            "detectors in prepare.channels."
        )
    return PreparationError(
        f"'{panel.sample}' has no marker channels. Name some in prepare.channels. {panel.listing()}"
    )


def _clash(label: str, panels: Sequence[Panel], columns: Sequence[int | None]) -> str | None:
    """Describe the different markers that one detector carries, if it does."""
    carried = {
        panel.antigens[column]: f"{marker} in '{panel.sample}'"
        for panel, column in zip(panels, columns, strict=True)
        if column is not None and (marker := panel.markers[column]) and panel.by_name(label) == column
        if panel.channels[column].kind != "unlabelled"
    }
    return f"{label} is {' but '.join(carried.values())}" if len(carried) > 1 else None


def select(panels: Sequence[Panel], wanted: list[str] | None, may_be_missing: bool, by_marker: bool) -> Selection:
    """Match the wanted channels, or by default the markers, across panels."""
    for panel in panels if wanted is None else ():
        if not any(channel.kind == "marker" for channel in panel.channels):
            raise _no_markers(panel)
    labels = _expanded(wanted, panels) if wanted else _default_labels(panels, by_marker)
    columns = [[panel.find(label) for label in labels] for panel in panels]
    selection = Selection(labels, [], [], columns, [])
    for panel, found in zip(panels, columns, strict=True):
        missing = [label for label, column in zip(labels, found, strict=True) if column is None]
        if missing and (not may_be_missing or len(missing) == len(labels)):
            raise PreparationError(
                f"'{panel.sample}' has no channel {quoted(missing, 30)}. {panel.listing()} Choose the channels with "
                "prepare.channels, or match different names with prepare.aliases."
            )
        if twice := [label for label, k in zip(labels, found, strict=True) if k is not None and found.count(k) > 1]:
            raise PreparationError(f"{quoted(twice)} are the same channel of '{panel.sample}'. Name it once.")
    clashes: list[str] = []
    for label, across in zip(labels, zip(*columns, strict=True), strict=True):
        present = [(panel, column) for panel, column in zip(panels, across, strict=True) if column is not None]
        if not present:
            raise PreparationError(f"No sample has a channel '{label}'. {panels[0].listing()}")
        names = [panel.names[column] for panel, column in present]
        selection.names.append(names[0] if len(set(map(name_key, names))) == 1 and not by_marker else label)
        selection.markers.append(next(filter(None, (panel.markers[column] for panel, column in present)), None))
        clashes += filter(None, [_clash(label, panels, across)])
    if clashes and wanted is None:
        raise PreparationError(
            f"A detector carries different markers: {listed(clashes)}. If they are the same marker, say so with "
            "prepare.aliases. If not, choose by marker with prepare.channels."
        )
    selection.warnings = notice_if(clashes, "markers_differ", "A chosen detector carries different markers")
    return selection
