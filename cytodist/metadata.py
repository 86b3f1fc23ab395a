"""Reading groups and outcomes out of samples' metadata."""

from collections.abc import Sequence

import numpy as np
import orjson

from cytodist.arrays import Floats, Ints
from cytodist.errors import InputError
from cytodist.notices import listed, quoted
from cytodist.sample import Member


def as_text(value: object) -> str:
    """Return the text by which a value is grouped and filtered, so that 1, 1.0 and "1" agree."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return value if isinstance(value, str) else orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def values_of(members: Sequence[Member], key: str) -> list[object]:
    """Return each sample's value for a key that they must all have."""
    if missing := [member.name for member in members if member.metadata.get(key) is None]:
        raise InputError(f"The metadata key '{key}' is missing from {quoted(missing)}. Add it, as with a sample sheet.")
    return [member.metadata[key] for member in members]


def outcomes_of(members: Sequence[Member], key: str) -> list[object]:
    """Like `values_of`, but refuse a stray word among numbers, which would turn them all into categories."""
    values = values_of(members, key)
    words = [f"{m.name} has '{as_text(v)}'" for m, v in zip(members, values, strict=True) if as_numbers([v]) is None]
    if 0 < len(words) < len(values):
        raise InputError(f"The outcome '{key}' mixes numbers and text: {listed(words, 3)}. Make it one or the other.")
    return values


def as_groups(values: Sequence[object]) -> Ints:
    """Number the distinct values from 0."""
    return np.unique([as_text(value) for value in values], return_inverse=True)[1]


def as_numbers(values: Sequence[object]) -> Floats | None:
    """Return the values as an array if they are all numbers. Text and Booleans are categories."""
    numeric = all(isinstance(value, int | float | np.number) and not isinstance(value, bool) for value in values)
    return np.array(values, np.float64) if numeric else None


def as_outcome(values: Sequence[object]) -> Floats:
    """Return one column for a numeric outcome, and one column of 0s and 1s for each category of any other."""
    numbers = as_numbers(values)
    if numbers is not None:
        return numbers[:, None]
    groups = as_groups(values)
    return np.equal.outer(groups, np.arange(groups.max() + 1)).astype(np.float64)
