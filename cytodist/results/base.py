"""The fields and behaviour that all results share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

import orjson
from pydantic import ConfigDict
from typing_extensions import TypedDict

from cytodist.errors import InputError
from cytodist.numeric.arrays import Floats
from cytodist.results.description import described_as
from cytodist.results.preparation import Cleaning, Normalization
from cytodist.results.tables import LabelledTable
from cytodist.sample import Kind
from cytodist.specs.recipe import Recipe
from cytodist.text.json import to_json
from cytodist.text.json_objects import JsonObject
from cytodist.text.messages import Notice, quoted

if TYPE_CHECKING:
    import pandas


Number = float | None
"""A number in a result. None stands for a value that is infinite or undefined."""
Rows = Annotated[list[list[Number]] | Floats, described_as(list[list[Number]])]
"""A table of numbers that can be very large. It is an array only inside a job, and users get lists."""


class _Fields(dict[str, Any]):
    """A dictionary whose items are also attributes. Setting an optional field to None removes its item."""

    job: str
    """The job's id. Only a result that came through the client has it."""

    if not TYPE_CHECKING:  # Type checkers know the declared fields, and so still notice a misspelt one.

        def __getattribute__(self, name):
            return self[name] if name in self else super().__getattribute__(name)

        def __getattr__(self, name):
            raise AttributeError(f"This result has no '{name}'. It has {', '.join(self)}.")

        def __setattr__(self, name, value):
            is_optional = getattr(type(self), name, ...) is None
            if value is None and is_optional:
                self.pop(name, None)
            else:
                self[name] = value


class Input(TypedDict):
    """One sample that a result was computed from."""

    sample: str
    sha256: str | None
    """The hash of the sample's file. It is null for a sample that was made from an array."""
    external_id: str | None


class Provenance(TypedDict):
    version: str
    """The release of cytodist that computed the result."""
    inputs: list[Input]
    reference: str | None
    """The reference that the job used, made or changed."""
    revision: int | None
    """The revision of that reference which the job used or made."""


@dataclass(kw_only=True, eq=False, repr=False)
class Result(_Fields):
    """A job's result: a dictionary of its JSON fields, which are also attributes.

    Each kind of job has a subclass that declares its fields. Where a field does not apply, the dictionary lacks it and
    the attribute is None.
    """

    __pydantic_config__ = ConfigDict(use_attribute_docstrings=True)

    kind: str
    """The kind of job, which decides what other fields the result has."""
    samples: list[str]
    """The samples' ids. Every list that has an item for each sample is in this order."""
    names: list[str]
    channels: list[str]
    """The channels that were used."""
    warnings: list[Notice]
    provenance: Provenance
    removed: list[dict[str, int]] | None = None
    """For each sample, the number of events that preparation removed, by reason."""

    @classmethod
    def from_fields(cls, fields: Mapping[str, object]) -> Self:
        """Make a result from parsed JSON without validating it, so that fields of a later release are kept."""
        result = cls.__new__(cls)
        result.update(fields)
        return result

    def to_json(self) -> bytes:
        """Return the result as the service's JSON. `read_result` turns that back into a result."""
        return self.json_without()

    def json_without(self, *left_out: str) -> bytes:
        """Return the result as JSON, without the named fields."""
        return to_json({name: value for name, value in self.items() if name not in left_out})

    def with_plain_values(self) -> Self:
        """Return the result as a client would get it: with Python's own numbers and lists, and None for NaN."""
        matrix = {"matrix": self["matrix"]} if "matrix" in self else {}
        return self.from_fields(orjson.loads(self.json_without("matrix")) | matrix)

    def table(self, part: str | None = None) -> LabelledTable:
        """Return the result's main table, or the named part."""
        parts = [name for name in ("matrix", "diversity", "ordination") if name in self]
        if part and parts:
            raise InputError(f"This result has no table '{part}'. It has {quoted(parts)}.")
        raise InputError(
            "Only distances, diversity and an analysis's coordinates are a plain table. See `save_tables`."
        )

    def to_pandas(self, part: str | None = None) -> "pandas.DataFrame":
        """Return the matrix, the diversities or the coordinates as a data frame. This needs pandas.

        Parameters
        ----------
        part : str, optional
            "diversity" picks that part of a result of `distances`.

        Returns
        -------
        pandas.DataFrame
            One row for each sample, under its name.

        Examples
        --------
        >>> import cytodist
        >>> cytodist.distances([[0.0], [3.0]]).to_pandas()
             1    2
        1  0.0  3.0
        2  3.0  0.0
        """
        import pandas

        table = self.table(part)
        return pandas.DataFrame(table.values, index=table.row_names, columns=table.column_names)

    def to_text(self, delimiter: str = ",", part: str | None = None) -> Iterator[bytes]:
        """Return the lines of `table(part)` as CSV or TSV."""
        return self.table(part).lines(delimiter)


class ChannelLeftOut(TypedDict):
    name: str
    kind: Kind


@dataclass(kw_only=True, eq=False, repr=False)
class EventsResult(Result):
    """The result of a job that read the samples' events."""

    events: list[int]
    """Each sample's number of events after clean-up and gating, and before any draw of `depth` events."""
    channels_left_out: list[ChannelLeftOut]
    cleaning: Cleaning | None = None
    normalization: Normalization | None = None
    frozen: Annotated[JsonObject, described_as(Recipe)] | None = None
    """The recipe that was used, if it came from a reference or from another job."""
    uncut_channels: list[str] | None = None
    """The channels that the bins never cut, and in which this result therefore cannot show a change."""

    @property
    def frozen_recipe(self) -> Recipe | None:
        """`frozen` as a model."""
        return Recipe.model_validate(self.frozen) if self.frozen else None


class CommonFields(TypedDict):
    """The fields of `EventsResult`, as one stage of a job hands them to the next."""

    samples: list[str]
    names: list[str]
    channels: list[str]
    warnings: list[Notice]
    provenance: Provenance
    events: list[int]
    channels_left_out: list[ChannelLeftOut]
    removed: list[dict[str, int]]
    cleaning: Cleaning | None
    normalization: Normalization | None
    frozen: JsonObject | None
    uncut_channels: list[str] | None
