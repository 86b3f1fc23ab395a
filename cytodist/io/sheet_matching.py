"""Match the rows of a sample sheet to samples. The API, the command line and the library all use this module."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

from pydantic import BaseModel

from cytodist.errors import ReadError
from cytodist.io.files import match_key
from cytodist.sample import Metadata


class Row(NamedTuple):
    """One row of a sample sheet, with its line number in the file."""

    line: int
    keys: list[str]
    """The ways in which the row names its sample, the most specific first."""
    metadata: Metadata


class UnmatchedRow(BaseModel):
    line: int
    key: str
    reason: str


class KnownSample(NamedTuple):
    """A sample that the rows of a sheet can be matched to."""

    id: str
    hash: str
    """Samples with the same hash hold the same data, so one row may be about them all."""
    names: Sequence[str]
    """The texts by which a row may refer to the sample, such as its name, its file name and its external id."""


Finder = Callable[[str], Iterable[KnownSample]]
"""A function that takes a `match_key`, and returns the samples that have a name with that key."""


class NameIndex:
    """An in-memory index of samples by the `match_key` of each of their names. Its `find` method is a `Finder`."""

    def __init__(self, samples: Iterable[KnownSample]) -> None:
        self._by_key: dict[str, list[KnownSample]] = defaultdict(list)
        for sample in samples:
            for key in set(map(match_key, sample.names)):
                self._by_key[key].append(sample)

    def find(self, key: str) -> list[KnownSample]:
        return self._by_key.get(key, [])


def samples_named(text: str, find: Finder) -> dict[str, str]:
    """Return the hash of each sample that a text could mean, by the sample's id.

    If the text is exactly the name of some samples, those that only share its `match_key` are left out.
    """
    alike = list(find(match_key(text)))
    return {sample.id: sample.hash for sample in [sample for sample in alike if text in sample.names] or alike}


def _common(first: dict[str, str], second: dict[str, str]) -> dict[str, str]:
    fewer, more = sorted((first, second), key=len)
    return {id: hash for id, hash in fewer.items() if id in more}


def _hold_one_data_set(samples: dict[str, str]) -> bool:
    first = next(iter(samples.values()), None)
    return first is not None and all(hash == first for hash in samples.values())


def match_rows(rows: Iterable[Row], find: Finder) -> tuple[dict[str, Metadata], list[UnmatchedRow]]:
    """Return the metadata for each sample id, and the rows that fit no sample or several different ones."""
    matched: dict[str, Row] = {}
    unmatched = []
    candidates_of = cache(partial(samples_named, find=find))  # Many rows may give a name that many samples share.
    for row in rows:
        samples: dict[str, str] = {}
        for key in row.keys:  # Each further key narrows the choice, but is ignored if no sample would be left.
            candidates = candidates_of(key)
            samples = _common(samples, candidates) or samples or candidates
        if not _hold_one_data_set(samples):
            reason = f"It fits {len(samples)} different samples." if samples else "No sample has this name."
            unmatched.append(UnmatchedRow(line=row.line, key=next(iter(row.keys), ""), reason=reason))
            continue
        for id in samples:
            earlier = matched.setdefault(id, row)
            if earlier.metadata != row.metadata:
                raise ReadError(f"Lines {earlier.line} and {row.line} are both about '{row.keys[0]}', and they differ.")
    return {id: row.metadata for id, row in matched.items()}, unmatched
