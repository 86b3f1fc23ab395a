"""What is tested: each population's abundance, and each marker's mean in all cells and in each population."""

import numpy as np

from cytodist.analysis.contrasts.populations import PopulationTree
from cytodist.numeric.arrays import Floats

MIN_STATE_SHARE = 0.01
MAX_SHARE = 0.85
"""A larger population is not tested, since it says the same as all cells or as the remaining ones."""
NO_CHANNEL = -1


class Features:
    """Numbers the features: first the markers in all cells, then the markers in populations, then the abundances.

    An abundance is the log odds of a share, after a small `offset` has been added to both sides. The offset makes the
    scale nearly linear for shares so small that the samples with few events may well have no such cell.
    """

    def __init__(self, tree: PopulationTree, few_events: float) -> None:
        self.tree, self._membership = tree, tree.membership
        self.shares, self.means, self._variances = tree.moments()
        is_tested = self.shares <= MAX_SHARE
        self._of_states = np.r_[0, np.flatnonzero(is_tested & (self.shares >= MIN_STATE_SHARE))]
        self._of_abundances, channels = np.flatnonzero(is_tested), tree.centres.shape[1]
        self.offsets = np.minimum(self.shares, 1 - self.shares) / 4 + 1 / few_events
        self.populations = np.r_[np.repeat(self._of_states, channels), self._of_abundances]
        self.channels = np.r_[np.tile(np.arange(channels), len(self._of_states)), [NO_CHANNEL] * is_tested.sum()]
        self.channels = self.channels.astype(np.intp)
        self.is_abundance = self.channels == NO_CHANNEL
        self.is_marker = self.populations == 0
        self.is_state = ~self.is_abundance & ~self.is_marker

    @property
    def weights(self) -> Floats:
        """Each feature's part of the false discovery rate. The three kinds get a third each, however many they are."""
        kinds = [own for own in (self.is_marker, self.is_abundance, self.is_state) if own.any()]
        weights = np.where(self.is_state, self.shares[self.populations], 1.0)
        for is_kind in kinds:
            weights[is_kind] /= weights[is_kind].sum() * len(kinds)
        return weights

    def moved_share(self, population: int, share: float, effect: float) -> float:
        """Return what a population's share becomes if its abundance changes by `effect`."""
        offset = self.offsets[population]
        odds = (share + offset) / (1 - share + offset) * np.exp(effect)
        return float(np.clip((1 + 2 * offset) * odds / (1 + odds) - offset, 0, 1))

    def _state_means(self, shares: Floats, sums: Floats) -> Floats:
        """A sample with no cell in a population gets the pooled mean."""
        membership, pooled = self._membership[self._of_states], self.means[self._of_states]
        masses = (shares @ membership.T)[..., None]
        means = np.where(masses > 1e-12, membership @ sums / np.maximum(masses, 1e-12), pooled)
        return means.reshape(*shares.shape[:-1], -1)

    def values(self, shares: Floats, sums: Floats) -> Floats:
        """Return the features, given the leaves' shares and sums of one sample, or with a first axis for samples."""
        own, offsets = shares @ self._membership[self._of_abundances].T, self.offsets[self._of_abundances]
        abundances = np.log((own + offsets) / (1 - own + offsets))
        return np.concatenate([self._state_means(shares, sums), abundances], axis=-1)

    def measured(self, shares: Floats, sums: Floats, events: Floats) -> tuple[Floats, Floats]:
        """Return the samples' features, and their variances from counting alone, which are infinite without cells."""
        values, of_populations = self.values(shares, sums), shares @ self._membership.T
        counts = (of_populations * events[:, None])[:, self._of_states, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            of_states = np.where(counts > 1e-9, self._variances[self._of_states] / counts, np.inf)
        own, offsets = of_populations[:, self._of_abundances], self.offsets[self._of_abundances]
        # The logarithm of a count is too low on average, and more so with fewer events. This is the usual correction.
        bend = 1 / (own + offsets) ** 2 - 1 / (1 - own + offsets) ** 2
        values[:, self.is_abundance] += own * (1 - own) / events[:, None] * bend / 2
        usual = self.shares[self._of_abundances]
        slope = 1 / (usual + offsets) + 1 / (1 - usual + offsets)
        of_abundances = usual * (1 - usual) * slope**2 / events[:, None]
        return values, np.hstack([of_states.reshape(len(values), -1), of_abundances])
