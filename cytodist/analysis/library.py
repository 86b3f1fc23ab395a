"""A reference library: a frozen recipe, frozen bins, and the members' summaries."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from pydantic import BaseModel

from cytodist import bundle
from cytodist.arrays import Floats
from cytodist.bundle import Bundle
from cytodist.errors import StoreError
from cytodist.sample import Member
from cytodist.specs.metrics import Metric
from cytodist.specs.prepare import Prepare
from cytodist.specs.summaries import Summary

FORMAT = 1


class Frozen(BaseModel):
    """How a library treats every sample, now and later."""

    prepare: Prepare
    summary: Summary
    metric: Metric
    channels: list[str]
    markers: list[str | None]
    is_linear: bool
    """Whether the transform was chosen for linear intensities."""
    is_mass: bool


@dataclass(eq=False)
class Library:
    """`cytodist.build_reference` makes one."""

    name: str
    frozen: Frozen
    model: Bundle
    members: list[Member]
    summaries: list[Bundle]
    nearest: Floats
    """Each member's distance to the nearest other that holds different data."""

    def dumps(self) -> bytes:
        model = {f"model.{name}": value for name, value in self.model.items()}
        rest = {"name": self.name, "frozen": self.frozen, "members": self.members, "nearest": self.nearest}
        return bundle.dumps(bundle.pack(self.summaries) | model | rest | {"format": FORMAT})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the library to one file."""
        Path(path).write_bytes(self.dumps())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Library":
        """Read a file that `save` wrote."""
        stored = bundle.loads(Path(path).read_bytes())
        if stored.get("format") != FORMAT:
            raise StoreError(f"The library has format {stored.get('format')}, and this release reads {FORMAT}.")
        model = {name.removeprefix("model."): value for name, value in stored.items() if name.startswith("model.")}
        members = [Member.model_validate(member) for member in stored["members"]]
        frozen = Frozen.model_validate(stored["frozen"])
        return cls(stored["name"], frozen, model, members, bundle.unpack(stored), stored["nearest"])
