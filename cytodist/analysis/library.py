"""A reference library: a frozen recipe, frozen bins, and its members' summaries."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from cytodist.analysis import library_file
from cytodist.metadata import as_groups, values_of
from cytodist.numeric.arrays import Floats, Ints
from cytodist.sample import SampleInfo
from cytodist.specs.recipe import FrozenRecipe
from cytodist.summaries.summarised_sample import SummarisedSample
from cytodist.summaries.types import Model


class LibraryOutline(BaseModel):
    """What a request needs to know of a library before its job runs."""

    id: str
    name: str
    frozen: FrozenRecipe
    subject: str | None
    revision: int
    size: int
    """The number of members."""


class _Description(BaseModel):
    """The part of a library's file that is JSON."""

    name: str
    frozen: FrozenRecipe
    members: list[SampleInfo]
    subject: str | None = None
    revision: int = 1


@dataclass(eq=False, repr=False)
class Library:
    """A reference in this process. `cytodist.build_reference` makes one, and `cytodist.neighbors` searches it."""

    name: str
    frozen: FrozenRecipe
    model: Model
    members: list[SampleInfo]
    summarised: list[SummarisedSample]
    """One for each member."""
    subject: str | None
    """The metadata key that names each member's donor."""
    nearest: Floats
    """Each member's distance to its nearest member, among those that have different data and another subject."""
    nearest_distinct: Floats
    """Like `nearest`, but in a library with no `subject` it also skips members that are within counting noise. The
    outlier limit is set from these distances. NaN for a member whose distance was not measured."""
    revision: int = 1
    """This rises by one each time that members are added or removed."""

    def __repr__(self) -> str:
        return f"<Library '{self.name}' of {len(self.members)} members>"

    @cached_property
    def subjects(self) -> Ints:
        """Each member's subject as a number. With no `subject` key, only members with equal data share a number."""
        return as_groups(values_of(self.members, self.subject) if self.subject else [m.hash for m in self.members])

    @property
    def is_from_format_1(self) -> bool:
        """Whether cytodist 0.1 built this library. If so, its original members have no channel levels."""
        return self.summarised[0].levels is None

    @property
    def outline(self) -> LibraryOutline:
        """The library's outline. In one process, a library's id is its name."""
        return LibraryOutline(
            id=self.name,
            name=self.name,
            frozen=self.frozen,
            subject=self.subject,
            revision=self.revision,
            size=len(self.members),
        )

    def with_members(self, members: list[SampleInfo], summarised: list[SummarisedSample]) -> "Library":
        """Return the next revision, with these members. Their spacings are still to be measured."""
        unmeasured = np.full(len(members), np.nan)
        return Library(
            self.name,
            self.frozen,
            self.model,
            members,
            summarised,
            self.subject,
            unmeasured,
            unmeasured,
            self.revision + 1,
        )

    def without_member(self, id: str) -> "Library":
        """Like `with_members`, with all the members but one."""
        kept = [index for index, member in enumerate(self.members) if member.id != id]
        return self.with_members([self.members[k] for k in kept], [self.summarised[k] for k in kept])

    def to_bytes(self) -> bytes:
        description = _Description(
            name=self.name, frozen=self.frozen, members=self.members, subject=self.subject, revision=self.revision
        )
        spacings = {"nearest": self.nearest, "nearest_distinct": self.nearest_distinct}
        return library_file.write(description, self.model, library_file.member_arrays(self.summarised) | spacings)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the library to one file.

        Parameters
        ----------
        path : str or path
            The file to write. It is replaced if it exists.

        Examples
        --------
        >>> import cytodist
        >>> cytodist.build_reference([[0.0], [1.0]], "controls").save("controls.library")
        """
        Path(path).write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a library that `save` wrote, in this release or an earlier one.

        Parameters
        ----------
        path : str or path
            The file to read.

        Returns
        -------
        Library

        Examples
        --------
        >>> import cytodist
        >>> cytodist.build_reference([[0.0], [1.0]], "controls").save("controls.library")
        >>> cytodist.Library.load("controls.library")
        <Library 'controls' of 2 members>
        """
        described, model, arrays = library_file.read(Path(path), _Description)
        summarised = library_file.members_from(arrays, len(described.frozen.channels))
        nearest = np.asarray(arrays["nearest"])
        nearest_distinct = arrays.get("nearest_distinct", nearest)  # Format 1 stores only `nearest`.
        name, frozen, members, subject = described.name, described.frozen, described.members, described.subject
        return cls(name, frozen, model, members, summarised, subject, nearest, nearest_distinct, described.revision)
