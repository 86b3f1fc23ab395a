"""A reference library: a frozen recipe, frozen bins, and the members' summaries."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from cytodist import bundle
from cytodist.bundle import Bundle
from cytodist.errors import StoreError
from cytodist.metadata import as_groups, values_of
from cytodist.numeric.arrays import Floats, Ints
from cytodist.prepare.valleys import Valley
from cytodist.sample import SampleInfo
from cytodist.specs.metrics import Metric
from cytodist.specs.prepare import Prepare
from cytodist.specs.summaries import Summary

FORMAT = 2


class FrozenRecipe(BaseModel):
    """How a library treats every sample, now and later."""

    prepare: Prepare
    summary: Summary
    metric: Metric
    channels: list[str]
    markers: list[str | None]
    is_linear: bool
    """Whether the transform was chosen for linear intensities."""
    is_mass: bool


class LibraryOutline(BaseModel):
    """What a request needs to know of a library before its job runs."""

    name: str
    frozen: FrozenRecipe
    samples: list[str]
    subject: str | None = None


def _no_values() -> Floats:
    return np.empty(0)


@dataclass(eq=False)
class Library:
    """`cytodist.build_reference` makes one. A distances job keeps one without summaries, for its explanations."""

    name: str
    frozen: FrozenRecipe
    model: Bundle
    members: list[SampleInfo]
    summaries: list[Bundle] = field(default_factory=list)
    subject: str | None = None
    """The metadata key of the donor."""
    valleys: list[Valley | None] = field(default_factory=list)
    """With automatic thresholds, the valley of each channel to which a new sample's must correspond."""
    nearest: Floats = field(default_factory=_no_values)
    """Each member's distance to the nearest other that holds different data, of another subject."""
    nearest_distinct: Floats = field(default_factory=_no_values)
    """The same, without the members that are within counting noise of it. NaN where it was not measured."""

    @cached_property
    def subjects(self) -> Ints:
        """Each member's subject as a number. Without a `subject` key, only members with equal data share one."""
        return as_groups(values_of(self.members, self.subject) if self.subject else [m.hash for m in self.members])

    @property
    def has_members_of_format_1(self) -> bool:
        """Whether cytodist 0.1 summarised some of the members. Those have no channel levels."""
        return bool(np.isnan(self.summaries[0]["levels"]).all())

    @property
    def outline(self) -> LibraryOutline:
        ids = [member.id for member in self.members]
        return LibraryOutline(name=self.name, frozen=self.frozen, samples=ids, subject=self.subject)

    def dumps(self) -> bytes:
        model = {f"model.{name}": value for name, value in self.model.items()}
        rest = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("model", "summaries")}
        return bundle.dumps(bundle.pack(self.summaries) | model | rest | {"format": FORMAT})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the library to one file."""
        Path(path).write_bytes(self.dumps())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Library":
        """Read a file that `save` wrote, in this release or an earlier one."""
        stored = bundle.loads(Path(path).read_bytes())
        stored = _from_format_1(stored) if stored.get("format") == 1 else stored
        if stored.get("format") != FORMAT:
            raise StoreError(f"The library has format {stored.get('format')}, and this release reads up to {FORMAT}.")
        return cls(
            name=stored["name"],
            frozen=FrozenRecipe.model_validate(stored["frozen"]),
            model={name.removeprefix("model."): value for name, value in stored.items() if name.startswith("model.")},
            members=[SampleInfo.model_validate(member) for member in stored["members"]],
            summaries=bundle.unpack(stored),
            subject=stored["subject"],
            valleys=[valley and Valley.model_validate(valley) for valley in stored["valleys"]],
            nearest=stored["nearest"],
            nearest_distinct=stored["nearest_distinct"],
        )


def _from_format_1(stored: Bundle) -> Bundle:
    """Format 1 has no noise floors or channel levels. They need the members' events, so they stay unknown."""
    levels, count = np.full(len(stored["frozen"]["channels"]), np.nan), len(stored["members"])
    unknown = {"noise_floor": np.array([np.nan]), "levels": levels, "level_errors": levels}
    added = {"subject": None, "valleys": [], "nearest_distinct": stored["nearest"]}
    return stored | bundle.pack([unknown] * count) | added | {"format": 2}
