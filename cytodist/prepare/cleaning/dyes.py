"""Recognise a fluorescent viability dye by its label. The readers recognise those of mass cytometry."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cytodist.prepare.matching import SampleChannels
from cytodist.sample import Channel, Header
from cytodist.specs.cleaning import Boundary
from cytodist.specs.prepare import Prepare
from cytodist.text.names import name_key, names_antigen, split_pulse, without_dyes

_VIABILITY = re.compile(
    r"\b(live ?dead\w*|l d|(fix)?viab\w*|vivid|zombie\w*|ghost\w*|fv[sd] ?\d*|viakrome\w*|viadye\w*)\b"
)
_COLOURS = r"near|n?ir|uv|violet|blue|aqua|green|yellow|orange|red|far|fixable|dye|stain|cells?|dump|iodide|a|\d{3,5}"
_SHORT_NAME = re.compile(rf"(({_COLOURS}|cd\d+[a-z]?) )*(ld(nir)?|dead|via)( ({_COLOURS}|cd\d+[a-z]?))*")
"""Words that are also parts of antigens' names, as in H-2 Ld. They name a dye only alone, or in a dump channel."""
_DNA_DYE = re.compile(
    rf"(dapi|hoechst(?! 33342)|7 ?aad|pi|propidium|sytox\w*|to ?pro ?\d?|draq ?7|helix np)( ({_COLOURS}))*"
)
"""Dyes that mark dead cells, but that also stain the DNA of all cells, and after which detectors are named."""
DNA_CONTENT_SPAN = 10
"""A dye stains all cells if three quarters of the events are within this factor of the brightest."""


def _label(layout: SampleChannels, column: int) -> str:
    """Return what a channel is said to measure, or an empty text if its name is only that of a detector.

    `DAPI-A` is a detector, which may well carry an antibody. `DAPI` in a table with a column `CD4` is a dye.
    """
    name, marker = layout.names[column], layout.markers[column]
    is_heading = not split_pulse(name)[1] and any(map(names_antigen, layout.names))
    return name_key(marker or name) if marker or is_heading or _VIABILITY.search(name_key(name)) else ""


def _is_dye(label: str, channels: Sequence[Channel]) -> bool:
    """Tell whether a label names a dye that is bright in dead cells only. Calcein is bright in live ones."""
    if _DNA_DYE.fullmatch(label):
        return not all(DNA_CONTENT_SPAN * channel.profile.p25 > channel.profile.p99 for channel in channels)
    return bool(_VIABILITY.search(label) or _SHORT_NAME.fullmatch(without_dyes(label))) and "calcein" not in label


def _labelled_dyes(layout: SampleChannels, headers: Sequence[Header]) -> set[int]:
    """Return the columns whose labels name a viability dye, unless dead cells are what the panel measures."""
    kinds = [channel.kind for channel in layout.channels]
    labels = {k: _label(layout, k) for k, kind in enumerate(kinds) if kind in ("marker", "unlabelled")}
    dyes = {k for k, label in labels.items() if _is_dye(label, [header.channels[k] for header in headers])}
    is_apoptosis_assay = any("annexin" in label for label in labels.values())
    has_other_markers = any(kinds[k] == "marker" for k in labels.keys() - dyes)
    return dyes if has_other_markers and not is_apoptosis_assay else set()


def columns_of(boundary: Boundary, layout: SampleChannels) -> list[int] | None:
    """Return the columns that a boundary names, or None if the sample lacks one. `FSC-A` never stands for `FSC-H`."""
    columns = []
    for name in boundary.channels:
        column = layout.find(name)
        if column is None:
            return None
        (detector, pulse), (own_detector, own_pulse) = split_pulse(name), split_pulse(layout.names[column])
        if pulse and own_pulse != pulse and own_detector == detector:
            return None
        columns.append(column)
    return columns


def mark_dyes(spec: Prepare, layout: SampleChannels, headers: Sequence[Header]) -> None:
    """Give the viability dyes their kind, so that they are not compared. `headers` are those that have this layout."""
    if (clean := spec.cleaning) is None or clean.is_off("viability"):
        return
    named = (columns_of(boundary, layout) for boundary in clean.boundaries("viability"))
    dyes = _labelled_dyes(layout, headers) | {columns[0] for columns in named if columns}
    layout.channels = [replace(own, kind="viability") if k in dyes else own for k, own in enumerate(layout.channels)]
