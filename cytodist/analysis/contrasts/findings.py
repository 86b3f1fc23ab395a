"""Test a contrast, and describe what was found."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy.special import logit

from cytodist.analysis.contrasts import sentences
from cytodist.analysis.contrasts.attribution import attribute
from cytodist.analysis.contrasts.design import ContrastDesign
from cytodist.analysis.contrasts.features import Features
from cytodist.analysis.contrasts.model import test_features
from cytodist.analysis.contrasts.names import names_of
from cytodist.analysis.contrasts.populations import LeafTotals, PopulationTree
from cytodist.analysis.contrasts.selection import Selected, select
from cytodist.analysis.contrasts.signatures import Side, Signatures
from cytodist.numeric.arrays import Floats, Mask
from cytodist.prepare.preparation import Preparation
from cytodist.results.contrast import Comparison, Detectable, Finding, FindingKind
from cytodist.specs.jobs import ContrastSpec
from cytodist.text.names import short_names


class Outcome(Struct):
    findings: list[Finding]
    comparisons: list[Comparison]
    names: list[str]
    shares: Floats
    """A row for each population, and a column for each sample."""
    tests: int


class _Change(NamedTuple):
    kind: FindingKind
    effect: float
    values: Floats
    words: str


class Contrast:
    """The tests of one contrast. `totals` has an item for each sample."""

    def __init__(
        self,
        spec: ContrastSpec,
        preparation: Preparation,
        design: ContrastDesign,
        tree: PopulationTree,
        totals: list[LeafTotals],
    ) -> None:
        self.spec, self.preparation, self.design, self.tree, self.totals = spec, preparation, design, tree, totals
        self.markers = short_names(preparation.channels, preparation.markers)
        self.names, self.weights = names_of(tree, self.markers), design.sample_weights()
        self.events, leaf_shares = np.array([own.events for own in totals]), np.array([own.shares for own in totals])
        self.shares = tree.membership @ leaf_shares.T
        self.features = features = Features(tree, few_events=float(np.quantile(self.events, 0.25)))
        self.values, noise = features.measured(leaf_shares, np.array([own.sums for own in totals]), self.events)
        families = [features.is_marker, features.is_state, features.is_abundance]
        self.tests = test_features(design, self.values, noise, families)
        self.p_values = self.tests.p_values(self.tests.effects)
        self.is_baseline = np.array(design.groups) == design.baseline

    def _shares_before_and_after(self, population: int, effect: float) -> tuple[float, float]:
        """Return the baseline's mean share, before and after the effect. No cells count as half a cell."""
        features, least = self.features, 0.5 / self.events.sum()
        before = float(self.shares[population, self.is_baseline].mean())
        after = features.moved_share(population, before, effect)
        before, after = np.clip([before, after], least, 1 - least).tolist()
        return before, after

    def _of_abundance(self, population: int, effect: float) -> _Change:
        before, after = self._shares_before_and_after(population, effect)
        is_absent = min(before, after) <= 1 / self.events.sum()
        words = sentences.of_abundance(self.names[population], before, after, is_absent)
        return _Change("abundance", float(logit(after) - logit(before)) or effect, self.shares[population], words)

    def _of_level(self, population: int, channel: int, effect: float, values: Floats) -> _Change:
        marker, shares, prepare = self.markers[channel], self.shares[population], self.spec.prepare
        before = float(np.average(values, weights=self.is_baseline * shares + 1e-300))
        size = sentences.change_in_level(prepare, (prepare.channels or [])[channel], before, effect)
        if not population:
            return _Change("marker", effect, values, sentences.of_marker(marker, size))
        words = sentences.of_state(marker, size, self.names[population], float(shares.mean()))
        return _Change("state", effect, np.where(shares > 0, values, np.nan), words)

    def _finding(self, selected: Selected) -> Finding:
        comparison, feature, q_value = selected
        population, channel = int(self.features.populations[feature]), int(self.features.channels[feature])
        effect, is_abundance = float(self.tests.effects[comparison, feature]), self.features.is_abundance[feature]
        if is_abundance:
            change = self._of_abundance(population, effect)
        else:
            change = self._of_level(population, channel, effect, self.values[:, feature])
        group, baseline = self.design.compared[comparison], self.design.baseline
        trend = f"From {self.spec.group} {baseline} to {group}"
        return Finding(
            kind=change.kind,
            channel=None if is_abundance else self.preparation.channels[channel],
            marker=None if is_abundance else self.preparation.markers[channel],
            population=population or None,
            group=group,
            effect=change.effect,
            p_value=float(self.p_values[comparison, feature]),
            q_value=q_value,
            description=f"{trend if self.design.is_trend else f'In {group} against {baseline}'}, {change.words}.",
            values=change.values.tolist(),
        )

    def _detectable(self, comparison: int) -> Detectable:
        features = self.features
        effects = self.tests.detectable(self.spec.fdr * features.weights / len(self.weights))[comparison]

        def median(is_wanted: Mask, sizes: Floats) -> float | None:
            finite = sizes[is_wanted & np.isfinite(sizes)]
            return float(np.median(finite)) if len(finite) else None

        is_main, shares = self.tree.is_main[features.populations], features.shares[features.populations]
        with np.errstate(all="ignore"):  # The offset shrinks a change in log odds, and this undoes that.
            log_odds = np.log1p(np.expm1(effects) * (1 + features.offsets[features.populations] / shares))
        return Detectable(
            marker=median(features.is_marker, effects),
            state=median(features.is_state & is_main, effects),
            abundance=median(features.is_abundance & is_main, log_odds),
        )

    def _comparison(self, comparison: int) -> Comparison:
        baseline, group = (Side.of(self.totals, sign * self.weights[comparison]) for sign in (-1, 1))
        distance, markers, populations = attribute(
            self.tree, baseline, group, self.preparation.channels, self.preparation.markers
        )
        return Comparison(
            group=self.design.compared[comparison],
            distance=distance,
            markers=markers,
            populations=populations,
            detectable=self._detectable(comparison),
        )

    def outcome(self, drawn: Sequence[Floats]) -> Outcome:
        """`drawn` holds some events of each sample."""
        signatures = [partial(Signatures, self.features, self.totals, drawn, own) for own in self.weights]
        findings = list(map(self._finding, select(self.features, self.tests, self.spec.fdr, signatures)))
        comparisons = list(map(self._comparison, range(len(self.weights))))
        return Outcome(findings, comparisons, self.names, self.shares, int(np.isfinite(self.tests.errors).sum()))
