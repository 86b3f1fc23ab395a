"""The tests that an analysis runs on its group and batch keys, and the warnings that go with them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import Struct

from cytodist.analysis import groups
from cytodist.analysis.design import Design, PValue, crossed, design_of
from cytodist.analysis.noise import without_count_effect
from cytodist.analysis.permanova import Permanova, distances_from_centres, share_explained
from cytodist.metadata import as_groups, as_text, values_of
from cytodist.numeric.arrays import Floats, Ints
from cytodist.results.analysis import AssayVariation, PermanovaTest, PermanovaTests, Spread, Unit
from cytodist.sample import SampleLabel
from cytodist.specs.jobs import AnalysisSpec
from cytodist.text.messages import Notice, listed, quoted

SIGNIFICANT = 0.05
CONFOUNDED = 0.6
"""Batch and group count as confounded when their Cramér's V is at least this."""


class TestOutcomes(Struct):
    permanova: PermanovaTests
    assay_variation: AssayVariation | None
    neighbors: groups.NeighborAgreement
    warnings: list[Notice]


class GroupTests:
    """Runs the tests that a request asks for on a distance matrix.

    `floors` holds each sample's noise floor. It is empty if the distances job measured none.
    """

    def __init__(self, spec: AnalysisSpec, samples: Sequence[SampleLabel], matrix: Floats, floors: Floats) -> None:
        self.spec, self.samples, self.matrix = spec, samples, matrix
        events = np.array([sample.events for sample in samples], np.float64)
        self.tested_matrix = without_count_effect(matrix, events, floors) if np.ptp(events) else matrix
        self.strata, self.subjects = self._numbered_if_given(spec.strata), self._numbered_if_given(spec.subject)
        self.warnings: list[Notice] = []

    def _numbered(self, key: str) -> Ints:
        return as_groups(values_of(self.samples, key))

    def _numbered_if_given(self, key: str | None) -> Ints | None:
        return self._numbered(key) if key else None

    def _texts(self, key: str) -> list[str]:
        return list(map(as_text, values_of(self.samples, key)))

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))

    def _design(self, key: str, other: str | None) -> Design:
        return design_of(self._numbered(key), self._numbered_if_given(other), self.strata, self.subjects)

    def _why_untested(self, key: str, other: str | None) -> str:
        """Return the reason why a key has no p-value. Also add a warning, unless no permutations were asked for."""
        if not self.spec.permutations:
            return "No permutations were asked for."
        code, advice = "not_testable", ""
        if self.spec.strata and not self._design(key, None).contrasts.size:
            code, reason = "constant_in_strata", f"'{key}' never varies within '{self.spec.strata}'"
            advice = f' If \'{self.spec.strata}\' names the donor, give it as "subject" in place of "strata".'
        elif not self._design(key, other).contrasts.size:
            reason = f"'{key}' cannot be told apart from '{other}'"
        else:
            reason = f"'{key}' has only one subject in each group, or only one pair"
        self._warn(code, f"There is no p-value for '{key}': {reason}.{advice}")
        return f"{reason}."

    def _check_resolution(self, key: str, design: Design, p_value: PValue) -> None:
        """Warn if even the smallest possible p-value would not be significant."""
        if p_value.least > SIGNIFICANT:
            is_enumerated = design.relabelling_count <= self.spec.permutations + 1
            limit = "this design allows so few relabellings" if is_enumerated else "there are so few permutations"
            self._warn(
                "small_design",
                f"No p-value for '{key}' can be below {p_value.least:.3g}, however strong the effect, because {limit}. "
                "So a p-value that is not significant does not show that there is no effect.",
            )

    def _check_counts(self, key: str, test: Permanova, p_value: PValue) -> None:
        """Warn if a key would be significant without the allowance for event counts, but is not significant with it."""
        is_allowed_for = self.tested_matrix is not self.matrix
        if p_value.value > SIGNIFICANT and is_allowed_for and test.p_value().value <= SIGNIFICANT:
            self._warn(
                "unequal_counts",
                f"The groups of '{key}' differ in their event counts, which alone could set them this far apart. "
                "The p-value allows for the counts. For a more sensitive test, run the distances again with a common "
                '"depth".',
            )

    def _check_pairing(self, key: str, subject: str) -> None:
        """Warn if only some subjects are in several groups, because the test then ignores all the others."""
        groups_of: dict[str, set[str]] = {}
        for donor, group in zip(self._texts(subject), self._texts(key), strict=True):
            groups_of.setdefault(donor, set()).add(group)
        paired = [donor for donor, own in groups_of.items() if len(own) > 1]
        if 0 < len(paired) < len(groups_of):
            self._warn(
                "partly_paired",
                f"The test of '{key}' uses only the subjects that are in several groups: {len(paired)} of "
                f"{len(groups_of)} ({quoted(paired)}). If each subject should be in one group, correct the metadata.",
            )

    def _spread(self, key: str, other: str | None, design: Design, position: PValue) -> Spread:
        """Test, as Anderson's PERMDISP does, whether the groups' samples lie equally far from their centres."""
        within_batches = design_of(self._numbered(key), self._numbered_if_given(other), self.strata)
        distances, texts = distances_from_centres(self.matrix, within_batches), np.array(self._texts(key))
        known = {group: distances[(texts == group) & np.isfinite(distances)] for group in np.unique(texts).tolist()}
        spreads = {group: float(np.sqrt(np.mean(own**2))) if len(own) else np.nan for group, own in known.items()}
        is_testable = min(map(len, known.values())) > 1 and np.isfinite(position.value)
        line = np.nan_to_num(distances)
        test = Permanova(np.abs(line - line[:, None]), design, self.spec.permutations, self.spec.seed)
        p_value = test.p_value().value if is_testable else np.nan
        if p_value <= SIGNIFICANT:
            also = "as well as in position" if position.value <= SIGNIFICANT else "but not clearly in position"
            sizes = listed(f"{spread:.3g} in '{group}'" for group, spread in spreads.items())
            self._warn(
                "spread_differs",
                f"The groups of '{key}' differ in spread (p = {p_value:.2g}), {also}. The typical distance from "
                f"a sample to its group's centre is {sizes}. "
                "A group also looks more spread out if its samples have fewer events.",
            )
        return Spread(by_group=dict(spreads), p_value=p_value)

    def _unit(self, design: Design) -> Unit:
        if self.subjects is None or len(design.labels) == len(self.samples):
            return "sample"
        return "subject" if crossed(design.units, self.subjects).max() == self.subjects.max() else "subject_and_group"

    def _test(self, key: str, other: str | None, is_group: bool) -> PermanovaTest:
        """Test one key, allowing for the other. Variation that both could explain counts in the batch's R squared."""
        design, labels = self._design(key, other), self._numbered(key)
        test = Permanova(self.matrix, design, self.spec.permutations, self.spec.seed)
        p_value = replace(test, matrix=self.tested_matrix).p_value()
        self._check_resolution(key, design, p_value)
        self._check_counts(key, test, p_value)
        alone = share_explained(self.matrix, design_of(labels))
        after_batch = design_of(labels, self._numbered(other)) if is_group and other else None
        found = PermanovaTest(
            key=key,
            f=test.f,
            r_squared=share_explained(self.matrix, after_batch) if after_batch else alone,
            r_squared_alone=alone,
            p_value=p_value.value,
            least_p_value=p_value.least,
            reason=self._why_untested(key, other) if np.isnan(p_value.value) else None,
            unit=self._unit(design),
        )
        if is_group:
            found["spread"] = self._spread(key, other, design, p_value)
        return found

    def _check_confounding(self, group: str, batch: str) -> None:
        if (association := groups.association(self._numbered(group), self._numbered(batch))) >= CONFOUNDED:
            self._warn(
                "confounded",
                f"'{group}' and '{batch}' are confounded (Cramér's V is {association:.2f}). Only the batches that "
                "hold several groups can show a difference between groups.",
            )

    def _neighbor_agreement(self) -> groups.NeighborAgreement:
        """Compare each sample's outcome with its nearest neighbour's.

        A donor's other tubes would give away the donor's outcome, so they do not count as neighbours.
        """
        if not (outcome := self.spec.outcome or self.spec.group):
            return groups.NeighborAgreement()
        return groups.neighbor_agreement(self.matrix, values_of(self.samples, outcome), self.subjects)

    def run(self) -> TestOutcomes:
        """Run every test that the request names a key for, and collect the warnings."""
        spec, tests, variation = self.spec, PermanovaTests(), None
        if spec.group:
            tests["group"] = self._test(spec.group, spec.batch, is_group=True)
        if spec.batch:
            tests["batch"] = self._test(spec.batch, spec.group, is_group=False)
            design = self._design(spec.batch, spec.group)
            variation = groups.assay_variation(self.matrix, design, spec.permutations, spec.seed)
        if spec.group and spec.batch:
            self._check_confounding(spec.group, spec.batch)
        if spec.group and spec.subject:
            self._check_pairing(spec.group, spec.subject)
        return TestOutcomes(tests, variation, self._neighbor_agreement(), self.warnings)
