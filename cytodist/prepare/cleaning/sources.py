"""Find, from the samples' headers, the columns that each step of clean-up reads."""

import re
from collections.abc import Mapping, Sequence
from typing import get_args

from pydantic import BaseModel

from cytodist.errors import PreparationError
from cytodist.prepare.cleaning.dyes import columns_of
from cytodist.prepare.cohort import Cohort
from cytodist.prepare.matching import SampleChannels
from cytodist.prepare.spillover import ColumnSpillover
from cytodist.sample import Kind
from cytodist.specs.cleaning import Boundary, BoundaryStep, Clean, CleaningStep
from cytodist.text.messages import quoted
from cytodist.text.names import is_compensated, metal_tag, name_key

BOUNDARY_STEPS: tuple[BoundaryStep, ...] = get_args(BoundaryStep)
LACKING: Mapping[CleaningStep, str] = {
    "time": "There is no time channel.",
    "margins": "No events pile up at the end of a scale.",
    "beads": "There are no channels for the beads of mass cytometry.",
    "debris": "There is no forward scatter or DNA channel.",
    "doublets": "There is no forward scatter area with its height or width, and no DNA with event length.",
    "viability": "No viability dye is named.",
}
_FORWARD = re.compile(r"(fsc\d*(par)?|fs|forward scatter)( .*)?|fsc[ahw]")
_HEIGHT, _WIDTH = re.compile(r".*\b(h|height|peak|linh|logh|fsch)\b.*"), re.compile(r".*\b(w|width|tof|fscw)\b.*")
_WATCHED: tuple[Kind, ...] = ("marker", "scatter", "detector", "dna", "viability")
EUROPIUM_BEADS = ("Eu151", "Eu153", "Ho165", "Lu175")


class Source(BaseModel, frozen=True):
    """The channels of one step's boundary, and their columns in a sample."""

    channels: Boundary
    columns: list[int]


class Sources(BaseModel, frozen=True):
    """What clean-up reads of one sample. A step that is off, or that lacks its channels, has nothing here."""

    time: int | None = None
    watched: list[int] = []
    """The columns whose steadiness over time is judged."""
    of_boundaries: dict[BoundaryStep, Source] = {}
    markers: list[int] = []
    size: int | None = None
    """The column of forward scatter."""
    height: int | None = None
    length: int | None = None
    """The column of a mass cytometer's event length."""
    has_dna: bool = False
    """Whether DNA stands in for scatter."""
    spillover: ColumnSpillover | None = None
    """The matrix that compensates the viability dye."""


class _Layout:
    """The columns of one layout that have a part in clean-up."""

    def __init__(self, layout: SampleChannels) -> None:
        self.layout, self.keys = layout, [name_key(name) for name in layout.names]
        forward = [k for k in self.of_kind("scatter", "width") if _FORWARD.fullmatch(self.keys[k])]
        forward.sort(key=lambda k: is_compensated(layout.names[k]))
        self.width = next((k for k in forward if _WIDTH.fullmatch(self.keys[k])), None)
        self.height = next((k for k in forward if _HEIGHT.fullmatch(self.keys[k])), None)
        self.area = next((k for k in forward if not _WIDTH.fullmatch(self.keys[k]) and k != self.height), None)
        self.size = self.height if self.area is None else self.area
        self.dna = next(iter(self.of_kind("dna")), None) if self.size is None else None
        self.length = next((k for k in self.of_kind("width") if "length" in self.keys[k]), None)
        clocks = [k for k in self.of_kind("time") if "delta" not in self.keys[k]]
        self.time = min(clocks, key=lambda k: self.keys[k] != "time", default=None)

    def of_kind(self, *kinds: Kind) -> list[int]:
        return [k for k, channel in enumerate(self.layout.channels) if channel.kind in kinds]

    def _beads(self) -> Boundary | None:
        """All EQ beads hold cerium and lutetium. A file without cerium needs three of their other masses."""
        names = {metal_tag(name): name for name in self.layout.names}
        others = [names[tag] for tag in EUROPIUM_BEADS if tag in names]
        if "Ce140" in names and others:
            return Boundary(channel=names["Ce140"], also=others[-1:])
        if len(others) >= 3:
            return Boundary(channel=others[0], also=others[1:])
        return self._on(next(iter(self.of_kind("bead")), None))

    def _doublets(self) -> Boundary | None:
        if self.area is not None and self.height is not None:
            return Boundary(channel=self.layout.names[self.area], over=self.layout.names[self.height])
        if self.area is not None:
            return self._on(self.width)
        return None if self.length is None else self._on(self.dna)

    def _dye(self) -> Boundary | None:
        """Name the dye by its label if that is enough, because another tube may use its detector for an antibody."""
        if not (dyes := self.of_kind("viability")):
            return None
        layout, column = self.layout, dyes[0]
        antigens = [layout.antigens[k] for k in self.of_kind("viability", "marker")]
        is_unique = antigens.count(layout.antigens[column]) == 1
        return Boundary(channel=marker) if (marker := layout.markers[column]) and is_unique else self._on(column)

    def _on(self, column: int | None) -> Boundary | None:
        return None if column is None else Boundary(channel=self.layout.names[column])

    def usual_channels(self, step: BoundaryStep) -> Boundary | None:
        match step:
            case "beads":
                return self._beads()
            case "debris":
                return self._on(self.dna if self.size is None else self.size)
            case "doublets":
                return self._doublets()
            case "viability":
                return self._dye()

    def source(self, step: BoundaryStep, given: Sequence[Boundary]) -> Source | None:
        """Use the first of the given boundaries whose channels this layout has, or else the step's usual channels."""
        for boundary in given or filter(None, [self.usual_channels(step)]):
            if columns := columns_of(boundary, self.layout):
                return Source(channels=boundary.without_limits, columns=columns)
        return None


def why_off(cohort: Cohort, clean: Clean, step: CleaningStep) -> str | None:
    """Return the reason why the request rules a step out for all samples, or None if it does not."""
    if clean.is_off(step):
        return "It is switched off."
    if clean.setting(step) != "auto" or step not in BOUNDARY_STEPS:
        return None
    if cohort.spec.gate:
        return "The request has its own gate."
    compared = zip(cohort.channels, cohort.columns, strict=True)
    kinds = (layout.channels[column].kind for layout, columns in compared for column in columns if column is not None)
    return "The request compares the dye as a channel." if step == "viability" and "viability" in kinds else None


def lacked_by_all(cohort: Cohort, step: CleaningStep, names: Sequence[str]) -> PreparationError:
    """Return the refusal of a request that names channels which no sample has. They are probably mistyped."""
    listing = cohort.channels[0].listing()
    return PreparationError(f"prepare.clean.{step} names {quoted(names)}, which no sample has. {listing}")


def find_sources(cohort: Cohort, clean: Clean) -> list[Sources]:
    """Return each sample's sources. Samples with the same channels and spillover share one object."""
    steps = [step for step in BOUNDARY_STEPS if not why_off(cohort, clean, step)]

    def sources_of(channels: SampleChannels, spillover: ColumnSpillover | None) -> Sources:
        layout = _Layout(channels)
        found = {step: source for step in steps if (source := layout.source(step, clean.boundaries(step)))}
        is_dye_spilled = spillover and "viability" in found and found["viability"].columns[0] in spillover.columns
        watched = layout.of_kind(*_WATCHED)
        return Sources(
            time=layout.time if watched and not clean.is_off("time") else None,
            watched=watched,
            of_boundaries=found,
            markers=layout.of_kind("marker"),
            size=layout.size,
            height=layout.height,
            length=layout.length,
            has_dna=layout.dna is not None,
            spillover=spillover if is_dye_spilled else None,
        )

    pairs = list(zip(cohort.channels, cohort.spillovers, strict=True))
    distinct = {(id(channels), id(spillover)): (channels, spillover) for channels, spillover in pairs}
    known = {key: sources_of(*pair) for key, pair in distinct.items()}
    for step in steps:
        is_found = any(step in own.of_boundaries for own in known.values())
        if (given := clean.boundaries(step)) and not (is_found or cohort.is_frozen):
            raise lacked_by_all(cohort, step, given[0].channels)
    return [known[id(channels), id(spillover)] for channels, spillover in pairs]
