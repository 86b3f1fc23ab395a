"""Thresholds, which turn events into Boolean gate data: as given, or at a density valley."""

from collections.abc import Sequence

import numpy as np

from cytodist.errors import PreparationError
from cytodist.metadata import as_text, values_of
from cytodist.numeric.arrays import Floats
from cytodist.prepare.matching import Panel
from cytodist.prepare.valleys import Valley, corresponding
from cytodist.sample import SampleInfo
from cytodist.specs.prepare import GroupedThresholds, Levels
from cytodist.text.messages import listed, quoted


def groups_of(asked: Levels | GroupedThresholds, members: Sequence[SampleInfo]) -> list[str]:
    """Name the group within which each sample shares its thresholds."""
    if isinstance(asked, GroupedThresholds) and asked.by != "sample":
        return [as_text(value) for value in values_of(members, asked.by)]
    return [member.id for member in members]


def given_levels(
    asked: Levels | GroupedThresholds, member: SampleInfo, group: str, panel: Panel, columns: Sequence[int | None]
) -> list[float | None]:
    """Return a sample's threshold for each of its used columns: a number, or None for one to be found."""
    layers = [asked]
    if isinstance(asked, GroupedThresholds):
        by_name = asked.values.get(member.name, {}) if asked.by == "sample" else {}
        layers = [asked.default, asked.values.get(group, by_name)]
    levels: dict[int | None, float | None] = {None: 0.0}
    for layer in layers:
        if isinstance(layer, dict):
            levels |= {panel.require(n, "to threshold"): None if v == "auto" else v for n, v in layer.items()}
        else:
            levels |= {column: None for column in columns if column is not None}
    if missing := [panel.names[column] for column in columns if column is not None and column not in levels]:
        raise PreparationError(
            f"'{member.name}' has no threshold for {quoted(missing, 30)}. Give a number or \"auto\" for each channel, "
            "or leave channels out with prepare.channels."
        )
    return [levels[column] for column in columns]


def settle_levels(
    given: Floats,
    valleys: Sequence[Sequence[Sequence[Valley]]],
    common: Sequence[Valley | None],
    groups: Sequence[str],
    members: Sequence[SampleInfo],
    labels: Sequence[str],
) -> Floats:
    """Fill each NaN of `given` with the median threshold of the sample's group, and name those that have none.

    `valleys` holds each sample's valleys in each channel. Only those count that correspond to the `common` one.
    """
    chosen = [map(corresponding, own, common) for own in valleys]
    found = np.array([[valley.threshold if valley else np.nan for valley in row] for row in chosen])
    levels, rows = given.copy(), np.unique(groups, return_inverse=True)[1]
    for group in range(rows.max() + 1):
        for c in np.flatnonzero(~np.isnan(found[rows == group]).all(axis=0)).tolist():
            levels[(rows == group) & np.isnan(given[:, c]), c] = np.nanmedian(found[rows == group, c])
    lacking = []
    for c in np.flatnonzero(np.isnan(levels).any(axis=0)).tolist():
        without, usual = np.flatnonzero(np.isnan(levels[:, c])).tolist(), common[c]
        has_others = any(valleys[k][c] for k in without)
        elsewhere = (
            f", at least not the one that others have near {usual.threshold:.4g}" if usual and has_others else ""
        )
        lacking.append(f"{labels[c]} (in {quoted((members[k].name for k in without), 3)}{elsewhere})")
    if lacking:
        raise PreparationError(
            f"There is no density valley to put a threshold in for {listed(lacking, 40)}. Give those thresholds as "
            "numbers, share them within a batch, or leave the channels out."
        )
    return levels
