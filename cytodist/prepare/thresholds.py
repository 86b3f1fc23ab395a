"""Thresholds, which turn events into Boolean gate data: as given, or at a density valley."""

from collections.abc import Sequence

import numpy as np

from cytodist.arrays import Floats
from cytodist.errors import PreparationError
from cytodist.metadata import as_text, values_of
from cytodist.notices import listed, quoted
from cytodist.prepare.matching import Panel
from cytodist.sample import Member
from cytodist.specs.prepare import GroupedThresholds, Levels

GRID = 256


def valley(scaled: Floats, weights: Floats) -> float | None:
    """Return the deepest dip between two modes of a channel's smoothed density, or None if there is none.

    A dip counts if it is a fifth below the lower mode and well beyond counting noise, with at least
    half a percent of the events on each side.
    """
    low, high = np.quantile(scaled, [0.001, 0.999], weights=weights, method="inverted_cdf")
    if not high > low + 1e-9 * max(abs(low), abs(high)):
        return None
    margin = (high - low) / 10
    mass, edges = np.histogram(scaled, GRID, (low - margin, high + margin), weights=weights / weights.sum())
    events = weights.sum() ** 2 / (weights @ weights) if weights.max() < 1 else weights.sum()
    width = max(4.0, 30 * events**-0.2)
    kernel = np.exp(-0.5 * (np.arange(-GRID // 2 + 1, GRID // 2) / width) ** 2)
    counts = np.convolve(mass * events, kernel, mode="same")
    modes = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    below, depth = np.cumsum(mass), modes - counts
    dips = (depth > modes / 5) & (depth > 3.5 * np.sqrt((modes + counts) / 2)) & (abs(below - 0.5) < 0.495)
    if not dips.any():
        return None
    floor = np.flatnonzero(dips & (depth >= depth[dips].max() * (1 - 1e-3)))
    place = floor[len(floor) // 2]
    return float(edges[place] + edges[place + 1]) / 2


def valleys(linear: Floats, scaled: Floats, weights: Floats, wanted: Sequence[bool]) -> Floats:
    """Return each wanted channel's valley in the file's units, or NaN. It is sought on the transformed scale."""
    found = np.full(len(wanted), np.nan)
    for c in np.flatnonzero(wanted):
        if (level := valley(scaled[:, c], weights)) is not None:
            above = scaled[:, c] > level
            found[c] = (linear[above, c].min() + linear[~above, c].max()) / 2
    return found


def groups_of(asked: Levels | GroupedThresholds, members: Sequence[Member]) -> list[str]:
    """Name the group within which each sample shares its thresholds."""
    if isinstance(asked, GroupedThresholds) and asked.by != "sample":
        return [as_text(value) for value in values_of(members, asked.by)]
    return [member.id for member in members]


def given_levels(
    asked: Levels | GroupedThresholds, member: Member, group: str, panel: Panel, columns: Sequence[int | None]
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
    given: Floats, found: Floats, groups: Sequence[str], members: Sequence[Member], labels: Sequence[str]
) -> Floats:
    """Fill each NaN of `given` with the median valley of the sample's group, and name those that have none."""
    levels, rows = given.copy(), np.unique(groups, return_inverse=True)[1]
    for group in range(rows.max() + 1):
        for c in np.flatnonzero(~np.isnan(found[rows == group]).all(axis=0)):
            levels[(rows == group) & np.isnan(given[:, c]), c] = np.nanmedian(found[rows == group, c])
    if np.isnan(levels).any():
        lacking = (
            f"{label} (in {quoted((members[k].name for k in np.flatnonzero(column).tolist()), 3)})"
            for label, column in zip(labels, np.isnan(levels).T, strict=True)
            if column.any()
        )
        raise PreparationError(
            f"There is no density valley to put a threshold in for {listed(lacking, 40)}. Give those thresholds as "
            "numbers, share them within a batch, or leave the channels out."
        )
    return levels
