"""Read the keywords in the TEXT segment of an FCS data set."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np

from cytodist.errors import ReadError
from cytodist.io.text import decode
from cytodist.sample import Spillover

MAX_DECADES = 30
IDENTITY_TOLERANCE = 1e-5
"""A spillover matrix that is this close to the identity matrix is ignored."""


class Amplifier(NamedTuple):
    """The scale of a log amplifier, from $PnE."""

    decades: float
    lowest: float
    """The linear value of a stored zero."""


class Keywords(dict[str, str]):
    """A data set's keywords in upper case, mapped to their values without padding.

    Values are held as Latin-1, which keeps every byte. Use the `text` method to decode a value that people will read.
    """

    @classmethod
    def parse(cls, segment: bytes) -> "Keywords":
        """Split a TEXT segment at its delimiter.

        Inside a value, a doubled delimiter stands for one delimiter character. Straight after a keyword, a doubled
        delimiter means an empty value. The standard forbids empty values, but many instruments write them.
        """
        text = segment.decode("latin-1")
        delimiter = text[0]
        tokens = text[1:].split(delimiter)
        if "" in tokens[:-1]:
            tokens = list(_rejoined(tokens, delimiter))
        keys, values = tokens[0:-1:2], tokens[1::2]
        padding = repeat(" \t\r\n\0")
        # The pairs go in backwards, so that a keyword which repeats keeps its first value.
        return cls(
            zip(map(str.upper, map(str.strip, keys[::-1], padding)), map(str.strip, values[::-1], padding), strict=True)
        )

    def text(self, key: str) -> str | None:
        """Return a keyword's value as decoded text, or None if it is missing or empty."""
        return _decoded(self[key]) if self.get(key) else None

    def number(self, key: str) -> float | None:
        """Return a keyword's value if it is a finite number."""
        return _number(self.get(key, ""))

    def whole(self, key: str) -> int:
        """Return a required keyword's value as a whole number, or refuse the file."""
        value = self.number(key)
        if value is None or value < 0 or value != int(value):
            found = f"is '{self[key][:40]}', not a whole number" if key in self else "is missing"
            raise ReadError(f"Its keyword {key} {found}. The file is damaged: export it again.")
        return int(value)

    def amplifier(self, parameter: int) -> Amplifier | None:
        """Return the scale of a parameter's log amplifier, or None if the parameter is linear."""
        key = f"$P{parameter}E"
        parts = (self.get(key) or "0,0").split(",")
        # A value with four parts, such as "4,0,1,0", is two numbers written with decimal commas.
        numbers = _numbers([".".join(parts[:2]), ".".join(parts[2:])] if len(parts) == 4 else parts)
        if len(numbers) not in (1, 2) or not 0 <= numbers[0] <= MAX_DECADES or min(numbers) < 0:
            raise ReadError(f"Its keyword {key} is '{self[key][:40]}', which is not an amplifier's scale.")
        return Amplifier(decades=numbers[0], lowest=sum(numbers[1:]) or 1.0) if numbers[0] else None

    def spillover(self, names: list[str]) -> Spillover | None:
        """Return the spillover matrix, with parameter numbers turned into names, or None if it has no effect."""
        text = next(filter(None, map(self.get, ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER"))), "0")
        return _spillover(_decoded(text), tuple(names))

    def other_matrix(self) -> str | None:
        """Return the keyword of an older-style compensation matrix, or None if there is none or it has no spillover."""
        count, *values = _numbers(self.get("$COMP", "0").split(",")) or [0]
        if count > 1 and len(values) == count**2 and any(values[k] for k in range(len(values)) if k % (count + 1)):
            return "$COMP"
        if "$DFC1TO2" in self and any(self.number(key) for key in self if key.startswith("$DFC")):
            return "$DFCiTOj"
        return None


def _rejoined(tokens: list[str], delimiter: str) -> Iterator[str]:
    """Yield keywords and values in turn, putting together again each value that was split at a doubled delimiter."""
    at = 0
    while at + 1 < len(tokens):
        key, value = tokens[at], tokens[at + 1]
        at += 2
        while at + 1 < len(tokens) and not tokens[at]:
            value += delimiter + tokens[at + 1]
            at += 2
        yield from (key, value)


@lru_cache(maxsize=1024)
def _decoded(value: str) -> str:
    return decode(value.encode("latin-1"))


@lru_cache(maxsize=32)
def _spillover(text: str, names: tuple[str, ...]) -> Spillover | None:
    """Parse a spillover keyword: a count n, then n channel names, then n * n values.

    Return None if the matrix is absent, is the identity or is all zeros. A damaged matrix gives a `Spillover` whose
    `matrix` is empty. Results are cached, since an experiment's files repeat the same matrix.
    """
    count, *parts = (part.strip() for part in text.strip(", ").split(","))
    n = int(count) if count.isdecimal() and len(count) < 5 else -1
    if len(parts) == n:
        return None
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    channels = [part if part in names else numbered.get(part, part) for part in parts[: max(n, 0)]]
    values = _numbers(parts[n:])
    if n < 1 or len(values) != n * n:
        return Spillover(channels=channels, matrix=[])
    matrix = np.reshape(values, (n, n))
    if np.abs(matrix - np.eye(n)).max() <= IDENTITY_TOLERANCE or not matrix.any():
        return None
    return Spillover(channels=channels, matrix=matrix.tolist())


@lru_cache(maxsize=1024)
def _number(text: str) -> float | None:
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _numbers(texts: list[str]) -> list[float]:
    """Return the texts as numbers, or an empty list if any of them is not a finite number."""
    numbers = [number for number in map(_number, texts) if number is not None]
    return numbers if len(numbers) == len(texts) else []
