"""A table with a title and headings, whose cells are text, numbers or None."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from cytodist.metadata import as_text
from cytodist.sample import Metadata
from cytodist.text.names import distinct_names


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: Iterable[Sequence[object]]
    """The rows may be made as they are read, so read them only once."""
    note: str = ""
    is_of_samples: bool = False
    """Whether there is a row for each sample of the result, in order, with the sample's name first."""

    @classmethod
    def of_records(
        cls, title: str, records: Iterable[Mapping[str, object]], fields: Sequence[str], note: str = ""
    ) -> Self:
        """Make a table with a row for each record. A field gets a column only if some record has a value for it."""
        records = list(records)
        fields = [field for field in fields if any(record.get(field) is not None for record in records)]
        rows = [[record.get(field) for field in fields] for record in records]
        return cls(title, list(map(heading, fields)), rows, note)

    @property
    def name(self) -> str:
        """What a user calls the table when asking for it."""
        return self.title.lower().replace(" ", "_")

    def of_samples(self) -> Self:
        return self._replace(is_of_samples=True)

    def with_metadata(self, metadata: Sequence[Metadata], names: Sequence[str]) -> Self:
        """In a table of samples, make the names distinct, and put a column for each metadata key after them."""
        if not self.is_of_samples:
            return self
        keys = list(dict.fromkeys(key for own in metadata for key in own))
        of_values, first = distinct_names([*self.headings, *keys]), len(self.headings)
        rows = (
            [name, *(_flattened(own.get(key)) for key in keys), *values]
            for name, own, (_, *values) in zip(distinct_names(names), metadata, self.rows, strict=True)
        )
        return self._replace(headings=[of_values[0], *of_values[first:], *of_values[1:first]], rows=rows)


def _flattened(value: object) -> object:
    return as_text(value) if isinstance(value, list | dict) else value


def heading(field: str) -> str:
    return field.replace("_", " ").capitalize()
