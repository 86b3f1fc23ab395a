"""Has one channel of a sample moved, against how much it varies among a library's members?

A distance adds all channels up, so a small change in one is lost in the others' variation. Here each is judged alone.
"""

from typing import Any

import numpy as np
from scipy.special import chdtri, digamma, polygamma, stdtrit

from cytodist.analysis.library import Library
from cytodist.bundle import Bundle
from cytodist.numeric.arrays import Floats
from cytodist.numeric.jit import kernel
from cytodist.numeric.statistics import quantile
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.text.names import short_name

TRIMMED = 0.1
"""A channel's level is its mean without this share of the events at each end. Debris moves the plain mean, and the
median of a channel with two peaks jumps from one to the other."""
FALSE_ALARMS = 0.0027
"""The share of ordinary samples in which some channel may stand out, as on a control chart at three sigma."""


@kernel
def _trimmed_means(points: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return each channel's trimmed mean, and that mean's standard error for a single event."""
    means, errors = np.empty(points.shape[1]), np.empty(points.shape[1])
    for c in range(points.shape[1]):
        values = points[:, c].copy()
        low, high = quantile(values.copy(), shares.copy(), TRIMMED), quantile(values.copy(), shares.copy(), 1 - TRIMMED)
        clipped = np.minimum(np.maximum(values, low), high) - low
        clipped_mean = (shares * clipped).sum()
        means[c] = low + (clipped_mean - TRIMMED * (high - low)) / (1 - 2 * TRIMMED)
        errors[c] = np.sqrt((shares * (clipped - clipped_mean) ** 2).sum()) / (1 - 2 * TRIMMED)
    return means, errors


def channel_levels(cloud: WeightedEvents) -> Bundle:
    """Return each channel's level, and its standard error from counting."""
    levels, errors = _trimmed_means(cloud.points, cloud.shares)
    return {"levels": levels, "level_errors": errors / np.sqrt(cloud.effective_events)}


def moderated(variances: Floats, freedom: float) -> tuple[Floats, float]:
    """Steady variances that rest on few members with what all channels say, and return their degrees of freedom.

    This is Smyth's (2004) empirical Bayes estimate, except that no channel is taken to be steadier than the typical
    one: among many channels and few members, some always look steady by luck. Luck has its limits, so no variance
    is raised past the most that its own could hide, which spares a channel that is on another scale.
    """
    logs = np.log(variances[variances > 0])
    if len(logs) < 2:
        return variances, freedom
    logs += np.log(freedom / 2) - digamma(freedom / 2)
    choices = np.geomspace(0.1, freedom * (len(logs) - 1), 200)
    unexplained = logs.var(ddof=1) - polygamma(1, freedom / 2)
    prior_freedom = float(choices[np.abs(polygamma(1, choices / 2) - unexplained).argmin()])
    prior = np.exp(logs.mean() + digamma(prior_freedom / 2) - np.log(prior_freedom / 2))
    blended = (prior_freedom * prior + freedom * variances) / (prior_freedom + freedom)
    most = np.where(variances > 0, variances * freedom / chdtri(freedom, 0.9999), np.inf)
    return np.minimum(np.maximum(blended, np.exp(logs.mean())), most), prior_freedom + freedom


class Drift:
    """The members' usual level and spread in each channel. The samples of one subject together count as one."""

    def __init__(self, library: Library) -> None:
        self.frozen = library.frozen
        levels, errors = (np.array([own[name] for own in library.summaries]) for name in ("levels", "level_errors"))
        weights = 1 / np.bincount(library.subjects)[library.subjects]
        count = float(weights.sum())
        self.is_known, self.limit = count > 1.5 and bool(np.isfinite(levels).all()), np.nan
        if not self.is_known:
            return
        self.usual = levels[0] + np.average(levels - levels[0], axis=0, weights=weights)
        variances, freedom = moderated(weights @ (levels - self.usual) ** 2 / (count - 1), count - 1)
        self.variances = variances * (1 + 1 / count)
        self.counting_variances = np.average(errors**2, axis=0, weights=weights)
        # Student's t, with Bonferroni's allowance for the channels. A large library shows if real tails are heavier.
        by_theory = -stdtrit(freedom, FALSE_ALARMS / 2 / len(self.usual))
        by_members = np.quantile(np.abs(self._scores(levels, errors)).max(axis=1), 0.99, method="lower")
        self.limit = float(max(by_theory, by_members))

    def _scores(self, levels: Floats, errors: Floats) -> Floats:
        """Return z-scores, allowing for any counting noise beyond the members' own."""
        changes, variances = levels - self.usual, self.variances + np.maximum(errors**2 - self.counting_variances, 0)
        return np.asarray(changes / np.sqrt(np.where(variances > 0, variances, np.inf)))

    def of(self, summary: Bundle) -> list[dict[str, Any]] | None:
        """Return each channel's change and its z-score, the largest in size first."""
        if not self.is_known:
            return None
        changes, scores = summary["levels"] - self.usual, self._scores(summary["levels"], summary["level_errors"])
        return [
            {"name": self.frozen.channels[c], "marker": self.frozen.markers[c], "change": changes[c], "z": scores[c]}
            for c in np.argsort(-np.abs(scores), kind="stable").tolist()
        ]

    def reason(self, rows: list[dict[str, Any]] | None) -> str | None:
        """Describe the channels that stand out, if any does."""
        far = [row for row in rows or () if abs(row["z"]) > self.limit]
        if not far:
            return None
        first, others = far[0], len(far) - 1
        name = short_name(first["name"], first["marker"])
        more = {0: "", 1: ", as is that of one more channel"}.get(others, f", as are those of {others} more channels")
        return (
            f"{name} is {'up' if first['change'] > 0 else 'down'} by {abs(first['change']):.3g}, and its z of "
            f"{abs(first['z']):.1f} is past the limit of {self.limit:.1f}{more}"
        )
