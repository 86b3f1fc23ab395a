"""Test a contrast, and describe what was found."""

from collections.abc import Sequence
from functools import partial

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
from cytodist.results.contrast import Comparison, Detectable, Finding
from cytodist.specs.jobs import ContrastSpec
from cytodist.text.names import short_names


class Outcome(Struct):
    findings: list[Finding]
    comparisons: list[Comparison]
    names: list[str]
    shares: Floats
    """A row for each population, and a column for each sample."""
    tests: int


class Contrast:
    """`totals` and `drawn` have an item for each sample."""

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

    def _finding(self, selected: Selected) -> Finding:
        (comparison, feature, q_value), features, design = selected, self.features, self.design
        population, channel = int(features.populations[feature]), int(features.channels[feature])
        effect, shares, group = (
            float(self.tests.effects[comparison, feature]),
            self.shares[population],
            design.compared[comparison],
        )
        finding = Finding(
            kind="abundance",
            channel=None,
            marker=None,
            population=population or None,
            group=group,
            effect=effect,
            p_value=float(self.p_values[comparison, feature]),
            q_value=q_value,
            description="",
            values=shares.tolist(),
        )
        if features.is_abundance[feature]:
            before, after = self._shares_before_and_after(population, effect)
            finding["effect"] = float(logit(after) - logit(before)) or effect
            change = sentences.of_abundance(self.names[population], before, after)
        else:
            values, marker, prepare = self.values[:, feature], self.markers[channel], self.spec.prepare
            before = float(np.average(values, weights=self.is_baseline * shares + 1e-300))
            size = sentences.change_in_level(prepare, (prepare.channels or [])[channel], before, effect)
            finding["kind"], finding["values"] = (
                "state" if population else "marker",
                np.where(shares > 0, values, np.nan).tolist(),
            )
            finding["channel"], finding["marker"] = (
                self.preparation.channels[channel],
                self.preparation.markers[channel],
            )
            change = sentences.of_marker(marker, size)
            if population:
                change = sentences.of_state(marker, size, self.names[population], float(shares.mean()))
        where = (
            f"From {self.spec.group} {design.baseline} to {group}"
            if design.is_trend
            else f"In {group} against {design.baseline}"
        )
        finding["description"] = f"{where}, {change}."
        return finding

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
