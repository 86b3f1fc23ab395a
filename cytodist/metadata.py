"""Read groups and outcomes from the samples' metadata."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import orjson

from cytodist.errors import InputError
from cytodist.numeric.arrays import Floats, Ints, indicators
from cytodist.sample import Metadata, SampleLabel
from cytodist.text.messages import Notice, listed, quoted
from cytodist.text.names import name_key

_SUBJECT_KEY = re.compile(r"(subject|donor|patient|participant|individual|animal|mouse) ?(id|no|number|code|name)?")


def as_text(value: object) -> str:
    """Return the text by which a value is grouped and filtered, so that 1, 1.0 and "1" agree."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return value if isinstance(value, str) else orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def value_of(metadata: Metadata, key: str) -> object:
    """Return the value of a metadata key, or None if it is missing, empty or NaN.

    The key is found whatever its case and punctuation. Stray spaces are removed from a text value.
    """
    found = [key] if metadata.get(key) is not None else [own for own in metadata if name_key(own) == name_key(key)]
    values = [" ".join(value.split()) if isinstance(value, str) else value for value in map(metadata.get, found)]
    values = [None if isinstance(value, float) and np.isnan(value) else value for value in values]
    if len({as_text(value) for value in values if value is not None}) > 1:
        raise InputError(f"The metadata key '{key}' could mean any of {quoted(found)}. Spell it as one of them.")
    return next((value for value in values if value not in (None, "")), None)


def check_spellings(values: Iterable[object], key: str) -> None:
    """Refuse values that differ only in case, because they could be one group or two.

    `Mock` and `mock` probably mean one group, but the genotypes `AA` and `Aa` are two.
    """
    spellings: dict[str, set[str]] = defaultdict(set)
    for text in map(as_text, values):
        spellings[text.casefold()].add(text)
    if clashes := [" and ".join(f"'{text}'" for text in sorted(same)) for same in spellings.values() if len(same) > 1]:
        raise InputError(
            f"The metadata key '{key}' has values that differ only in case: {listed(clashes, 3)}. Spell them alike if "
            "they are one group, or rename one if they are two."
        )


def values_of(samples: Sequence[SampleLabel], key: str) -> list[object]:
    """Return each sample's value for a metadata key. Raises InputError if any sample lacks the key."""
    values = [value_of(sample.metadata, key) for sample in samples]
    if missing := [sample for sample, value in zip(samples, values, strict=True) if value is None]:
        keys = [own for own in missing[0].metadata if name_key(own) != name_key(key)]
        others = f" '{missing[0].name}' has {quoted(keys, 20)}." if keys else ""
        raise InputError(
            f"The metadata key '{key}' is missing from {quoted(sample.name for sample in missing)}.{others} "
            "Add the key, for example with a sample sheet."
        )
    check_spellings(values, key)
    return values


def outcomes_of(samples: Sequence[SampleLabel], key: str) -> list[object]:
    """Like `values_of`, but refuse a stray word among numbers, which would turn them all into categories."""
    values = values_of(samples, key)
    words = [f"{m.name} has '{as_text(v)}'" for m, v in zip(samples, values, strict=True) if as_numbers([v]) is None]
    if 0 < len(words) < len(values):
        raise InputError(f"The outcome '{key}' mixes numbers and text: {listed(words, 3)}. Use only one of the two.")
    return values


def repeated_subject_warnings(samples: Sequence[SampleLabel], used: Iterable[str | None] = ()) -> list[Notice]:
    """Warn if a metadata key seems to name donors that have several samples each.

    `used` lists the keys that the request already allows for, which get no warning.
    """
    known = {name_key(key) for key in used if key}
    for key in samples[0].metadata:
        if _SUBJECT_KEY.fullmatch(name_key(key)) and name_key(key) not in known:
            values = [as_text(sample.metadata[key]) for sample in samples if sample.metadata.get(key) is not None]
            if 1 < len(set(values)) < len(values):
                message = (
                    f"Some samples have the same '{key}', but each was taken to be independent. If that key names the "
                    f'donor, give it as "subject".'
                )
                return [Notice(code="repeated_subjects", message=message)]
    return []


def as_groups(values: Sequence[object]) -> Ints:
    """Return a group number for each value, counted from 0. Equal values get the same number."""
    return np.unique([as_text(value) for value in values], return_inverse=True)[1]


def as_numbers(values: Sequence[object]) -> Floats | None:
    """Return the values as an array if they are all numbers, and otherwise None. Booleans are not numbers here."""
    numeric = all(isinstance(value, int | float | np.number) and not isinstance(value, bool) for value in values)
    return np.array(values, np.float64) if numeric else None


def as_outcome(values: Sequence[object]) -> Floats:
    """Return an outcome as columns: one if it is numeric, and otherwise a column of 0s and 1s for each category."""
    numbers = as_numbers(values)
    if numbers is not None:
        return numbers[:, None]
    return indicators(as_groups(values))
