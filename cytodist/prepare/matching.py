"""Find the same channel in every sample: by name or marker, never by position."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cytodist.errors import PreparationError
from cytodist.sample import Channel
from cytodist.text.messages import Notice, listed, quoted, warn_about
from cytodist.text.names import marker_key, name_key, split_heading

MARKERS_DIFFER = "markers_differ"

NEVER_SIGNALS = ("scatter", "time", "width", "instrument", "index", "label", "viability")


class SampleChannels:
    """One sample's channels, renamed by the job's aliases. Samples with the same channels share one instance."""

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
        """Choose one of the columns that fit a label, or refuse the label if it is ambiguous.

        A column that is not a twin is preferred, and then a column with the label's exact spelling.
        """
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
        """Return the column that a user's label refers to, or None.

        The label may be a channel's name, its marker, or one word of either, such as CD4 for `CD4 FITC`.
        """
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

        Scatter, time, bookkeeping, viability and twin channels are left out, unless no other channel fits.
        """
        literal = re.sub(r"[\[?]", r"[\g<0>]", pattern.casefold())
        texts = zip(self.names, self.markers, strict=True)
        found = [k for k, own in enumerate(texts) if any(fnmatchcase(text.casefold(), literal) for text in own if text)]
        signals = [k for k in found if self.channels[k].kind not in NEVER_SIGNALS]
        best = [k for k in signals if self.channels[k].kind != "twin"]
        return [self.names[k] for k in best or signals or found]

    def require(self, label: str, purpose: str) -> int:
        """Like `find`, but refuse a label that fits no channel. `purpose`, such as "to gate on", goes in the error."""
        column = self.find(label)
        if column is None:
            raise PreparationError(f"'{self.sample}' has no channel '{label}' {purpose}. {self.listing()}")
        return column

    def listing(self) -> str:
        """Return a sentence that lists the sample's channels, for an error message."""
        pairs = zip(self.names, self.markers, strict=True)
        return f"It has {listed((f'{name} ({marker})' if marker else name for name, marker in pairs), 60)}."


@dataclass
class Selection:
    """The channels that a job compares. `columns` has their columns in each layout (each distinct list of channels)."""

    labels: list[str]
    """The name or marker by which the resolved spec asks for each channel."""
    names: list[str]
    markers: list[str | None]
    columns: list[list[int | None]]
    warnings: list[Notice]


def _changes_detector(name: str, marker: str, layouts: Sequence[SampleChannels]) -> bool:
    """Tell whether a marker moves between detectors: every sample has it, but some lack the detector `name`."""
    lacks_detector = any(layout.by_name(name) is None for layout in layouts)
    return lacks_detector and all(layout.by_marker(marker) is not None for layout in layouts)


def _default_labels(layouts: Sequence[SampleChannels], by_marker: bool) -> list[str]:
    """Return a label for each channel that is a marker in any sample.

    The label is the channel's name. The marker is used instead with `by_marker`, or if it moves between detectors.
    """
    labels: list[str] = []
    kinds = ((name, channel.kind) for p in layouts for name, channel in zip(p.names, p.channels, strict=True))
    unused = {name_key(name) for name, kind in kinds if kind in ("unlabelled", "viability")}
    for layout in layouts:
        taken = {layout.by_name(label) for label in labels} | {layout.by_marker(label) for label in labels}
        for column, channel in enumerate(layout.channels):
            name, marker = layout.names[column], layout.markers[column]
            # A control may have no labels at all, so a detector that is unlabelled in a stained tube is left out of it.
            is_unused = not marker and name_key(name) in unused
            if channel.kind == "marker" and column not in taken and not is_unused:
                labels.append(marker if marker and (by_marker or _changes_detector(name, marker, layouts)) else name)
    return labels


def _expanded(wanted: Sequence[str], layouts: Sequence[SampleChannels]) -> list[str]:
    """Replace each wildcard with the names that fit it. A `*` in a channel's own name is not a wildcard."""
    labels: list[str] = []
    for label in wanted:
        if "*" not in label or any(label in (*layout.names, *layout.markers) for layout in layouts):
            labels.append(label)
            continue
        names = [name for layout in layouts for name in layout.matching(label)]
        if not names:
            raise PreparationError(f"No channel of '{layouts[0].sample}' fits '{label}'. {layouts[0].listing()}")
        for name in names:
            layout = next(layout for layout in layouts if name in layout.names)
            chosen = {layout.find(other) for other in (*labels, *wanted) if "*" not in other or other in labels}
            labels += [] if layout.by_name(name) in chosen else [name]
    return labels


def _no_markers(layout: SampleChannels) -> PreparationError:
    if any(channel.kind == "detector" for channel in layout.channels):
        return PreparationError(
            f"'{layout.sample}' holds the raw detectors of a spectral cytometer. Send the unmixed file, or name the "
            "detectors in prepare.channels."
        )
    return PreparationError(
        f"'{layout.sample}' has no marker channels. Name some in prepare.channels. {layout.listing()}"
    )


def _clash(label: str, layouts: Sequence[SampleChannels], columns: Sequence[int | None]) -> str | None:
    """If a detector carries different markers in different samples, describe them for a message. Else return None."""
    carried = {
        layout.antigens[column]: f"{marker} in '{layout.sample}'"
        for layout, column in zip(layouts, columns, strict=True)
        if column is not None and (marker := layout.markers[column]) and layout.by_name(label) == column
        if layout.channels[column].kind != "unlabelled"
    }
    return f"{label} is {' but '.join(carried.values())}" if len(carried) > 1 else None


def select(
    layouts: Sequence[SampleChannels], wanted: list[str] | None, may_be_missing: bool, by_marker: bool
) -> Selection:
    """Match the wanted channels, or by default the markers, across the samples."""
    for layout in layouts if wanted is None else ():
        if not any(channel.kind == "marker" for channel in layout.channels):
            raise _no_markers(layout)
    labels = _expanded(wanted, layouts) if wanted else _default_labels(layouts, by_marker)
    columns = [[layout.find(label) for label in labels] for layout in layouts]
    selection = Selection(labels, [], [], columns, [])
    for layout, found in zip(layouts, columns, strict=True):
        missing = [label for label, column in zip(labels, found, strict=True) if column is None]
        if missing and (not may_be_missing or len(missing) == len(labels)):
            raise PreparationError(
                f"'{layout.sample}' has no channel {quoted(missing, 30)}. {layout.listing()} Choose the channels with "
                "prepare.channels, or match different names with prepare.aliases."
            )
        if twice := [label for label, k in zip(labels, found, strict=True) if k is not None and found.count(k) > 1]:
            raise PreparationError(f"{quoted(twice)} are the same channel of '{layout.sample}'. Name it once.")
    clashes: list[str] = []
    for label, across in zip(labels, zip(*columns, strict=True), strict=True):
        present = [(layout, column) for layout, column in zip(layouts, across, strict=True) if column is not None]
        if not present:
            raise PreparationError(f"No sample has a channel '{label}'. {layouts[0].listing()}")
        names = [layout.names[column] for layout, column in present]
        selection.names.append(names[0] if len(set(map(name_key, names))) == 1 and not by_marker else label)
        selection.markers.append(next(filter(None, (layout.markers[column] for layout, column in present)), None))
        clashes += filter(None, [_clash(label, layouts, across)])
    if clashes and wanted is None:
        raise PreparationError(
            f"A detector carries different markers: {listed(clashes)}. If they are the same marker, say so with "
            "prepare.aliases. If not, choose by marker with prepare.channels."
        )
    selection.warnings = warn_about(clashes, MARKERS_DIFFER, "A chosen detector carries different markers")
    return selection
