"""Tell markers from the other things that instruments and exports put in columns."""

import re
from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

from cytodist.names import is_compensated, metal, name_key, without_metal
from cytodist.sample import Kind


class Column(NamedTuple):
    name: str
    marker: str | None
    log_amplified: bool


def _patterns(table: dict[Kind, str]) -> list[tuple[Kind, re.Pattern[str]]]:
    return [(kind, re.compile(pattern)) for kind, pattern in table.items()]


_BY_NAME = _patterns({
    "time": r"time( ?\d+| [lm]sw| s| ms|stamp| stamp)?|hdr t",
    "scatter": r"(.* )?([a-z]{1,2}|\d+)?(fsc|ssc|bsc)\d*(par|perp|[ahw])?( .*)?|[fs]s( .*)?|ev"
               r"|(forward|side) scatter.*|light ?loss.*",
    "width": r"(.* )?width|.+ (w|tof)|(event|cell) ?length",
    "instrument": r"center|offset|residual|amplitude|hdr \w+|unused ?\d*|doublet|drop phase|.* bits( \d+ \d+)?|sort .*"
                  r"|bead ?dist|(bc )?(separation|mahalanobis) dist|ratio|tl[sm]w|af( \d+)? a|autofluorescence.*"
                  r"|(size|eccentricity|diffusivity|(max|total) intensity|(radial|long axis|short axis) moment"
                  r"|(delta )?(center of mass|com)|correlation) .+",
    "index": r"(event|cell|row)s? ?(id|no|nr|num|number|index|count)?|index|idx|id|unnamed \d+|index level \d+"
             r"|original id",
    "label": r"(sample|file|batch|donor|patient|subject|well|plate|tube) ?(id|no|num|number|name|index)?"
             r"|(.* )?(meta)?(clusters?|labels?|population|phenograph|flowsom|leiden|louvain)( ?id)?|condition|group"
             r"|gate|class|cell ?type|outcome|replicate|(umap|t ?sne|vi ?sne|opt ?sne|fit ?sne|pca) ?([123xyz])( .*)?",
})  # fmt: skip
_BY_MASS_LABEL = _patterns({
    "dna": r"(dna|intercalator|iridium|ir)( ?(\d+|dna\d*|intercalator))*",
    "viability": r"(.* )?(live|dead|livedead|viability|viab|cisplatin|cispt|cis|ld|l d)( ?\d+| .*)?",
    "barcode": r"(.* )?(bc|mcb|barcode|barcoding) ?\d*",
    "bead": r"(eq ?\d* ?)?(beads? ?\d*)|eq ?\d*",
    "unlabelled": r"|bckg|background|empty|blank|unused|none|na|environ\w*|di|dd",
})  # fmt: skip
_NEVER_ON_ANTIBODIES = {"Ir", "Pt", "Pd", "Rh", "Ce", "Xe", "I", "Ba", "Cs", "Sn", "Pb", "Os", "BCKG"}
_PULSE = re.compile(r"(.+?)((?: (?:a|area|h|height|peak|int|(?:lin|log)[ah]?))*)")
_DETECTOR = re.compile(r"(uv|v|b|yg|r|\d{3} ?ch) ?\d{1,2}( [ah])?")


@lru_cache(maxsize=64)
def is_mass(columns: tuple[tuple[str, str | None], ...]) -> bool:
    """Tell whether columns, as names and markers, are a mass cytometer's."""
    return 2 * sum(bool(metal(name) or metal(marker or "")) for name, marker in columns) >= max(len(columns), 1)


def _match(patterns: list[tuple[Kind, re.Pattern[str]]], text: str) -> Kind:
    return next((kind for kind, pattern in patterns if pattern.fullmatch(name_key(text))), "marker")


def _mass_kinds(columns: list[Column]) -> list[Kind]:
    kinds = [_match(_BY_MASS_LABEL, without_metal(column.marker or column.name)) for column in columns]
    if "marker" in kinds:
        return kinds
    return [  # No channel is labelled, so the elements are all there is to go by.
        "marker" if kind == "unlabelled" and metal(column.name) not in _NEVER_ON_ANTIBODIES else kind
        for column, kind in zip(columns, kinds, strict=True)
    ]


def _fluorescence_kinds(columns: list[Column]) -> list[Kind]:
    """Keep one measurement of each detector, and set the detectors of a raw spectral file apart."""
    pulses: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for index, column in enumerate(columns):
        parts = _PULSE.fullmatch(name_key(column.name))
        stem, suffix = parts.groups() if parts else (column.name, "")
        pulses[stem].append((index, suffix))
    is_height = {i: bool(re.search(r"h\b|height|peak", suffix)) for group in pulses.values() for i, suffix in group}
    heights_lead = 2 * sum(all(is_height[i] for i, _ in group) for group in pulses.values()) >= len(pulses)

    def rank(pulse: tuple[int, str]) -> tuple[bool, bool, bool]:
        index, suffix = pulse
        column = columns[index]
        return is_compensated(column.name), column.log_amplified or "log" in suffix, is_height[index] == heights_lead

    kinds: list[Kind] = ["marker"] * len(columns)
    for group in pulses.values():
        best = max(map(rank, group))
        for pulse in group:
            kinds[pulse[0]] = "marker" if rank(pulse) == best else "twin"
    lasers = {
        i: found[1]
        for i, column in enumerate(columns)
        if kinds[i] == "marker" and (found := _DETECTOR.fullmatch(name_key(column.name)))
        if name_key(column.marker or column.name) == name_key(column.name)
    }
    if max(Counter(lasers.values()).values(), default=0) >= 10:
        kinds = ["detector" if i in lasers else kind for i, kind in enumerate(kinds)]
    return kinds


@lru_cache(maxsize=64)
def kinds_of(fields: tuple[tuple[str, str | None, bool], ...]) -> tuple[Kind, ...]:
    """Return the kind of each column of one file, from the fields of a `Column`."""
    columns = [Column(*column) for column in fields]
    kinds = [_match(_BY_NAME, column.name) for column in columns]
    for index, column in enumerate(columns):
        by_marker = _match(_BY_NAME, column.marker or "")
        if kinds[index] == "marker" and by_marker in ("scatter", "time"):
            kinds[index] = by_marker
    rest = [index for index, kind in enumerate(kinds) if kind == "marker"]
    signals = [columns[index] for index in rest]
    has_metals = is_mass(tuple(column[:2] for column in signals))
    classify = _mass_kinds if has_metals else _fluorescence_kinds
    for index, kind in zip(rest, classify(signals), strict=True):
        kinds[index] = kind
    if not has_metals:  # A mass cytometry table may have lost its metals.
        labels = [_match(_BY_MASS_LABEL, column.name) for column in columns]
        if "dna" in labels and any(re.search(r"(event|cell) ?length|dna ?2", name_key(c.name)) for c in columns):
            kinds = [label if kind == "marker" else kind for kind, label in zip(kinds, labels, strict=True)]
    return tuple(kinds)
