"""Decide from names and keywords what kind each column is: a marker, scatter, time, a barcode and so on."""

import re
from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

from cytodist.sample import Kind
from cytodist.text.names import is_compensated, is_dye, metal, name_key, names_antigen, split_pulse, without_metal


class Declared(NamedTuple):
    """What the keywords of FCS 3.2 declare about a column. Each field is a `name_key`, or empty if it is not given."""

    type: str = ""
    """$PnTYPE, such as "raw fluorescence"."""
    feature: str = ""
    """$PnFEATURE: "area", "height" or "width"."""
    detector: str = ""
    """$PnDET."""


class Column(NamedTuple):
    """What is known of a column before its values are read."""

    name: str
    marker: str | None
    log_amplified: bool
    declared: Declared = Declared()

    @property
    def label(self) -> str:
        """The marker as a `name_key`. It is empty if the marker is missing or only repeats the name."""
        repeats_name = split_pulse(self.marker or self.name)[0] == split_pulse(self.name)[0]
        return "" if repeats_name else name_key(self.marker or "")


def _patterns(table: dict[Kind, str]) -> list[tuple[Kind, re.Pattern[str]]]:
    return [(kind, re.compile(pattern)) for kind, pattern in table.items()]


_BY_TYPE: dict[str, Kind] = {
    "forward scatter": "scatter", "side scatter": "scatter", "electronic volume": "scatter", "time": "time",
    "index": "index", "classification": "label", "raw fluorescence": "marker", "unmixed fluorescence": "marker",
    "mass": "marker",
}  # fmt: skip
AUTOFLUORESCENCE = re.compile(r"af( [a-z]{3,})*( ?\d{1,2})?( [ah])?|(.* )?auto ?fluor\w*( .*)?")
_BY_NAME = _patterns({
    "time": r"(delta ?)?time( ?\d+| [lm]sw| s| ms| ?stamp)?|hdr t",
    "scatter": r"(.* )?([a-z]{1,2}|\d+)?(fsc|ssc|bsc)\d*(par|perp|[ahw])?( .*)?|[fs]s( .*)?|ev"
               r"|(forward|side) scatter.*|light ?loss.*",
    "width": r"(.* )?width|.+ (w|wlin|wlog|linw|tof)|(event|cell) ?length",
    "instrument": r"center|offset|residual|amplitude|hdr \w+|unused ?\d*|doublet|drop ?(phase|id)|.* bits( \d+ \d+)?"
                  r"|sort .*|sorted|index ?sort|saturated ?(channels ?\d*)?|phase ?offset|waveform ?present|protocol"
                  r"|merged ?trigger ?count|spectral ?(event ?width|unmixing ?flags)|event ?width ?in ?drops"
                  r"|regions ?\d*|gates|(plate|tray) ?(location ?)?[xy]|bead ?dist|ratio|t[lm]sw|tl[sm]w|af index"
                  r"|(bc )?(separation|mahalanobis)( dist\w*)?|(bead|debris|doublet|quality) ?score|flowai|flowcut"
                  r"|(size|eccentricity|diffusivity|(max|total) intensity|(radial|long axis|short axis) moment"
                  r"|(delta )?(center of mass|com)|correlation) .+|.+(microns|pixels|percent)|particle ?count|"
                  + AUTOFLUORESCENCE.pattern,
    "index": r"(orig(inal)? ?)?(event|cell|row)s? ?(id|no|nr|num|number|index|count|info)? ?\d*|index|idx|id|column"
             r"|unnamed \d+|index level \d+|original ?id",
    "label": r"(omiq ?)?(sample|file|batch|donor|patient|subject|well|plate|tube) ?(id|no|num|number|name|index)?"
             r"|(.* )?(meta ?)?(clusters?|labels?|population|r?phenograph|flowsom|fsom|leiden|louvain|clusterx|densvm)"
             r"( ?ids?)?( ?\d+)?|event ?label|condition|group|gate|class|cell ?type|outcome|replicate|omiq ?filter"
             r"|pseudotime( ?\d+)?|(x )?(umap|t ?sne|vi ?sne|opt ?sne|fit ?sne|bh ?sne|pca|pc|pacmap"
             r"|tri ?map|phate|isomap|diffusionmap|embed ?som|dc)( cuda| of .*)? ?([0123xyz])( .*)?(?<! [ah])",
})  # fmt: skip
_EMPTY = r"bckg|background|empty|blank|unused|unstained|none|na|n a|open|not used|x|-+"
_BY_MASS_LABEL = _patterns({
    "dna": r"(dna|intercalator|iridium|ir|cell id)( ?(\d+|dna\d*|intercalator))*",
    "viability": r"(.* )?(live|dead|livedead|viability|viab|cisplatin|cispt|cis|ld|l d)( ?\d+| .*)?",
    "barcode": r"(.* )?(bc|mcb|barcode|barcoding) ?\d*",
    "bead": r"(eq ?\d* ?)?(beads? ?\d*)|eq ?\d*",
    "unlabelled": rf"|\d{{2,3}}|environ\w*|di|dd|({_EMPTY})( ?\d+)?"
                  r"|xe(non)?|ba(rium)?|i(odine)?|cs|ca?esium|pb|lead|sn|tin",
})  # fmt: skip
_EMPTY_LABEL = re.compile(rf"({_EMPTY})( ?\d+)?( [ah])?")
_REPORTER = re.compile(r"\b(e?[bcgry]fp|m?cherry|(td)?tomato|ds ?red|m?venus|cfse|ctv|cell ?(trace|tracker))")
"""Fluorescent proteins and tracking dyes. They are measured directly, so a channel named after one needs no label."""
_NEVER_ON_ANTIBODIES = {"Ir", "Pt", "Pd", "Rh", "Ce", "Xe", "I", "Ba", "Cs", "Sn", "Pb", "Os", "BCKG"}
_DETECTOR = re.compile(r"(duv|uv|v|b|yg|y|r|ir|img ?b|fl|\d{3} ?ch) ?\d{1,3}( \d{3})?")
"""The name of a bare detector, such as `V7` or `FL3`. Its first group is the laser."""
MIN_SPECTRAL_PER_LASER, MIN_SPECTRAL_IN_ALL = 10, 40
"""A file holds raw spectral data if it has this many unlabelled detectors on one laser, or this many in total."""


@lru_cache(maxsize=64)
def is_mass(columns: tuple[tuple[str, str | None], ...]) -> bool:
    """Tell whether columns, given as (name, marker), come from a mass cytometer: at least half have a mass tag."""
    tagged = [name for name, marker in columns if metal(name) or metal(marker or "")]
    return 2 * len(tagged) >= max(len(columns), 1)


def _match(patterns: list[tuple[Kind, re.Pattern[str]]], text: str) -> Kind:
    """Return the kind of the first pattern that matches the text, or "marker" if none does."""
    return next((kind for kind, pattern in patterns if pattern.fullmatch(name_key(text))), "marker")


def _own_kind(column: Column) -> Kind:
    """Return a column's kind without looking at the other columns. Its declared type takes priority over its name."""
    declared, by_name = _BY_TYPE.get(column.declared.type), _match(_BY_NAME, column.name)
    if declared and declared != "marker":
        return declared
    if column.declared.feature == "width":
        return "width"
    if AUTOFLUORESCENCE.fullmatch(name_key(column.name)) or AUTOFLUORESCENCE.fullmatch(column.label):
        return "instrument"
    if declared:
        return "width" if by_name == "width" and not column.declared.feature else declared
    by_marker = _match(_BY_NAME, column.marker or "")
    return by_marker if by_name == "marker" and by_marker in ("scatter", "time") else by_name


def _mass_kinds(columns: list[Column]) -> list[Kind]:
    """Return the kind of each mass channel, going by its label. Iridium with no label is the DNA intercalator."""
    kinds = [_match(_BY_MASS_LABEL, without_metal(column.marker or column.name)) for column in columns]
    if "marker" not in kinds:  # No channel is labelled with a marker, so each is judged by its element alone.
        kinds = [
            "marker" if kind == "unlabelled" and metal(column.name) not in _NEVER_ON_ANTIBODIES else kind
            for column, kind in zip(columns, kinds, strict=True)
        ]
    return ["dna" if k == "unlabelled" and metal(c.name) == "Ir" else k for c, k in zip(columns, kinds, strict=True)]


def _twins(columns: list[Column]) -> set[int]:
    """Return the indices of the twins: the columns that repeat a detector, such as `FITC-H` beside `FITC-A`.

    Among the columns of one detector, the ones with the highest `rank` are kept, and all the others are twins.
    """
    pulses: dict[str, list[tuple[int, str]]] = defaultdict(list)  # Each detector's columns, as index and suffix.
    for index, column in enumerate(columns):
        stem, suffix = split_pulse(column.name)
        is_declared = column.declared.feature and column.declared.detector and "unmixed" not in column.declared.type
        pulses[column.declared.detector if is_declared else stem].append((index, column.declared.feature or suffix))
    is_height = {i: bool(re.search(r"\bh|h\b|peak", suffix)) for group in pulses.values() for i, suffix in group}
    height_only = [group for group in pulses.values() if all(is_height[i] for i, _ in group)]
    prefers_height = 2 * len(height_only) >= len(pulses)

    def rank(pulse: tuple[int, str]) -> tuple[bool, bool, bool, bool]:
        """Return a sort key: the properties that make a column preferable, with the most important first."""
        index, suffix = pulse
        holds_logarithms = suffix.endswith(("hlog", "alog"))  # A Guava stores these beside the linear values.
        is_log_amplified = columns[index].log_amplified or "log" in suffix
        return (
            is_compensated(columns[index].name),
            not holds_logarithms,
            is_log_amplified,
            is_height[index] == prefers_height,
        )

    return {pulse[0] for group in pulses.values() for pulse in group if rank(pulse) < max(map(rank, group))}


def _detectors(columns: list[Column]) -> set[int]:
    """Return the indices of the columns that are a spectral cytometer's raw detectors."""
    raw = {i for i, column in enumerate(columns) if column.declared.type == "raw fluorescence"}
    if raw and any(column.declared.type == "unmixed fluorescence" for column in columns):
        return raw
    unlabelled = {i for i, c in enumerate(columns) if not c.label or _DETECTOR.fullmatch(split_pulse(c.label)[0])}
    lasers = {
        i: found[1]
        for i in unlabelled
        if columns[i].declared.type != "unmixed fluorescence"
        if (found := _DETECTOR.fullmatch(split_pulse(columns[i].name)[0]))
    }
    candidates = lasers.keys() | (raw & unlabelled)
    of_one_laser = max(Counter(laser for laser in lasers.values() if laser != "fl").values(), default=0)
    return candidates if of_one_laser >= MIN_SPECTRAL_PER_LASER or len(candidates) >= MIN_SPECTRAL_IN_ALL else set()


def _is_dye_or_detector(name: str) -> bool:
    """Tell whether a name is only that of a fluorochrome or a detector."""
    return is_dye(name) or _DETECTOR.fullmatch(split_pulse(name)[0]) is not None


def _is_blank(column: Column) -> bool:
    """Tell whether neither a channel's label nor its name says what it measures."""
    if column.label or names_antigen(column.name) or _REPORTER.search(name_key(column.name)):
        return False
    return _is_dye_or_detector(column.name) or (not column.marker and bool(split_pulse(column.name)[1]))


def _fluorescence_kinds(columns: list[Column]) -> list[Kind]:
    """Return the kind of each fluorescence column. For each dye in use, one column gets the kind "marker"."""
    twins = _twins(columns)
    kept = [i for i in range(len(columns)) if i not in twins]
    detectors = {kept[k] for k in _detectors([columns[i] for i in kept])}
    dyes = [columns[i] for i in kept if i not in detectors]
    labelled = [c for c in dyes if c.label and not _EMPTY_LABEL.fullmatch(c.label)]
    most_are_labelled = 2 * len(labelled) > len(dyes)

    def kind(index: int, column: Column) -> Kind:
        if index in twins or index in detectors:
            return "twin" if index in twins else "detector"
        if _EMPTY_LABEL.fullmatch(column.label) or (most_are_labelled and _is_blank(column)):
            return "unlabelled"
        is_a_dye = (
            column.label or column.declared.type or _is_dye_or_detector(column.name) or split_pulse(column.name)[1]
        )
        return "marker" if is_a_dye or not detectors else "instrument"

    return [kind(index, column) for index, column in enumerate(columns)]


@lru_cache(maxsize=64)
def kinds_of(columns: tuple[Column, ...]) -> tuple[Kind, ...]:
    """Return the kind of each column of one file."""
    # A column such as `PE-T` beside `PE-A` holds the time to the peak of that detector's pulse.
    times_to_peak = {f"{stem} t" for stem, pulse in (split_pulse(column.name) for column in columns) if pulse}
    kinds = ["instrument" if name_key(column.name) in times_to_peak else _own_kind(column) for column in columns]
    rest = [index for index, kind in enumerate(kinds) if kind == "marker"]
    signals = [columns[index] for index in rest]
    has_metals = is_mass(tuple((c.name, c.marker) for c in signals)) or any(c.declared.type == "mass" for c in signals)
    classify = _mass_kinds if has_metals else _fluorescence_kinds
    for index, kind in zip(rest, classify(signals), strict=True):
        kinds[index] = kind
    if not has_metals:  # A table of mass cytometry may name its columns by their markers alone.
        labels = [_match(_BY_MASS_LABEL, column.name) for column in columns]
        if "dna" in labels and any(re.search(r"(event|cell) ?length|dna ?2", name_key(c.name)) for c in columns):
            kinds = [label if kind == "marker" else kind for kind, label in zip(kinds, labels, strict=True)]
    return tuple(kinds)
