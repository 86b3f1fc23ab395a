"""Tubes of one specimen, stained for different markers, joined into one vector of means."""

from collections.abc import Sequence

import numpy as np

from cytodist.bundle import Bundle
from cytodist.errors import PreparationError
from cytodist.metadata import as_text, values_of
from cytodist.prepare.recipe import Recipe
from cytodist.sample import SampleInfo
from cytodist.text.messages import quoted


def specimens(members: Sequence[SampleInfo], key: str) -> dict[str, list[int]]:
    """Return the places of each specimen's tubes, in order of first appearance."""
    tubes: dict[str, list[int]] = {}
    for k, value in enumerate(values_of(members, key)):
        tubes.setdefault(as_text(value), []).append(k)
    return tubes


def check_complete(tubes: dict[str, list[int]], recipe: Recipe) -> None:
    """Refuse a specimen that has some marker in none of its tubes."""
    for specimen, places in tubes.items():
        columns = zip(*(recipe.steps[recipe.steps_of[k]].columns for k in places), strict=True)
        if missing := [name for name, found in zip(recipe.names, columns, strict=True) if set(found) == {None}]:
            raise PreparationError(
                f"No tube of specimen '{specimen}' has {quoted(missing)}. Leave those out with prepare.channels, or "
                "use robust_correlation, which accepts missing values."
            )


def joined(summaries: Sequence[Bundle]) -> Bundle:
    """Average each marker over the tubes that have it."""
    values = np.array([summary["values"] for summary in summaries])
    with np.errstate(invalid="ignore"):
        return {"values": np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)}
