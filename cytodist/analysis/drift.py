"""Detect drift: a channel whose level in a sample has moved by more than it varies among a library's members.

A distance adds up all channels, so a small change in one is lost in the variation of the others. Here each channel is
judged alone.
"""

from typing import Self

import numpy as np
from scipy.special import chdtri, stdtrit

from cytodist.analysis.library import Library
from cytodist.numeric.arrays import Floats
from cytodist.numeric.moderation import prior_of, unbiased_logs
from cytodist.results.references import ChannelDrift
from cytodist.summaries.levels import ChannelLevels
from cytodist.text.names import short_name

FALSE_ALARMS = 0.0027
"""The accepted share of ordinary samples that are flagged in some channel. A three-sigma control chart has this
rate."""


def moderated(variances: Floats, freedom: float) -> tuple[Floats, float]:
    """Shrink each channel's variance towards that of all channels. Return the variances and their degrees of freedom.

    This is Smyth's (2004) empirical Bayes estimate, with two changes. First, with many channels and few members, some
    channels always look steady by chance, so a variance below the channels' geometric mean is raised to that mean.
    Second, a channel may really be on a smaller scale, so no variance is raised past its own upper confidence limit.
    """
    logs = unbiased_logs(variances[variances > 0], freedom)
    if len(logs) < 2:
        return variances, freedom
    prior, prior_freedom = prior_of(logs, freedom, max_freedom=freedom * (len(logs) - 1))
    blended = (prior_freedom * prior + freedom * variances) / (prior_freedom + freedom)
    upper_limits = np.where(variances > 0, variances * freedom / chdtri(freedom, 0.9999), np.inf)
    return np.minimum(np.maximum(blended, np.exp(logs.mean())), upper_limits), prior_freedom + freedom


class DriftLimits:
    """The members' usual level and spread in each channel, and `max_z`, the z-score past which a channel has drifted.

    The samples of one subject together have the weight of one sample.
    """

    def __init__(self, library: Library, members: list[ChannelLevels]) -> None:
        self._frozen = library.frozen
        levels, errors = np.array([own.values for own in members]), np.array([own.errors for own in members])
        weights = 1 / np.bincount(library.subjects)[library.subjects]
        count = float(weights.sum())
        self._usual = levels[0] + np.average(levels - levels[0], axis=0, weights=weights)
        variances, freedom = moderated(weights @ (levels - self._usual) ** 2 / (count - 1), count - 1)
        self._variances = variances * (1 + 1 / count)
        self._counting_variances = np.average(errors**2, axis=0, weights=weights)
        # The limit is Student's t with a Bonferroni correction for the number of channels. Real data may have heavier
        # tails, which a large library reveals, so the limit is raised if the members' own scores are higher.
        by_theory = -stdtrit(freedom, FALSE_ALARMS / 2 / len(self._usual))
        by_members = np.quantile(np.abs(self._scores(levels, errors)).max(axis=1), 0.99, method="lower")
        self.max_z = float(max(by_theory, by_members))

    @classmethod
    def of(cls, library: Library) -> Self | None:
        """Return a library's drift limits, or None if it has only one subject or some members have no levels."""
        members = [member.levels for member in library.summarised if member.levels]
        return cls(library, members) if library.subjects.any() and len(members) == len(library.members) else None

    def _scores(self, levels: Floats, errors: Floats) -> Floats:
        """Return the levels' z-scores. Counting noise beyond what the members have is added to the variance."""
        variances = self._variances + np.maximum(errors**2 - self._counting_variances, 0)
        return np.asarray((levels - self._usual) / np.sqrt(np.where(variances > 0, variances, np.inf)))

    def drift_of(self, levels: ChannelLevels) -> list[ChannelDrift]:
        """Return each channel's change and z-score, with the score that is furthest from 0 first."""
        changes, scores = levels.values - self._usual, self._scores(levels.values, levels.errors)
        names, markers = self._frozen.channels, self._frozen.markers
        return [
            ChannelDrift(name=names[c], marker=markers[c], change=changes[c], z=scores[c])
            for c in np.argsort(-np.abs(scores), kind="stable").tolist()
        ]

    def reason(self, drift: list[ChannelDrift]) -> str | None:
        """Describe the channel that has drifted most and count the others, or return None if none is past the limit."""
        far = [channel for channel in drift if abs(channel["z"]) > self.max_z]
        if not far:
            return None
        first, others = far[0], len(far) - 1
        name = short_name(first["name"], first["marker"])
        more = {0: "", 1: " (so is one more channel's z)"}.get(others, f" (so is the z of {others} more channels)")
        return (
            f"{name} is {'up' if first['change'] > 0 else 'down'} by {abs(first['change']):.3g}, and its z of "
            f"{abs(first['z']):.1f} is past the limit of {self.max_z:.1f}{more}"
        )
