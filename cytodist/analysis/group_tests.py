"""An analysis's tests of its group and its batch, and what a reader must be told about them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cytodist.analysis import groups
from cytodist.analysis.design import Design, PValue, design_of
from cytodist.analysis.noise import without_count_effect
from cytodist.analysis.permanova import Permanova, share_explained
from cytodist.arrays import Floats, Ints
from cytodist.bundle import Bundle
from cytodist.metadata import as_groups, as_text, values_of
from cytodist.notices import Notice, listed
from cytodist.sample import Member
from cytodist.specs.jobs import AnalysisSpec

SIGNIFICANT = 0.05
CONFOUNDED = 0.6
"""Cramér's V from which batch and group are hard to tell apart."""


class GroupTests:
    """`floors` holds each sample's noise floor, or nothing."""

    def __init__(self, spec: AnalysisSpec, members: Sequence[Member], matrix: Floats, floors: Floats) -> None:
        self.spec, self.members, self.matrix = spec, members, matrix
        events = np.array([member.events for member in members], np.float64)
        self.tested_matrix = without_count_effect(matrix, events, floors) if np.ptp(events) else matrix
        keys = filter(None, (spec.group, spec.batch, spec.subject, spec.strata))
        self.numbers: dict[str | None, Ints] = {key: as_groups(values_of(members, key)) for key in keys}
        self.warnings: list[Notice] = []

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))

    def _design(self, key: str, other: str | None) -> Design:
        return design_of(self.numbers[key], *map(self.numbers.get, (other, self.spec.strata, self.spec.subject)))

    def _why_untested(self, key: str, other: str | None) -> str:
        """Give the reason for a p-value that cannot be had, and warn of it unless the request asked for none."""
        if not self.spec.permutations:
            return "No permutations were asked for."
        if self.spec.strata and not self._design(key, None).contrasts.size:
            code, reason = "constant_in_strata", f"'{key}' never varies within '{self.spec.strata}'"
            way_out = ' If that key names the donor, give it as "subject" in place of "strata".'
        else:
            code, reason, way_out = "not_testable", f"'{key}' cannot be told apart from '{other}'", ""
        self._warn(code, f"There is no p-value for '{key}': {reason}.{way_out}")
        return f"{reason}."

    def _check_resolution(self, key: str, design: Design, p_value: PValue) -> None:
        if p_value.least > SIGNIFICANT:
            is_enumerated = design.relabelling_count <= self.spec.permutations + 1
            limit = "this design allows so few relabellings" if is_enumerated else "there are so few permutations"
            self._warn(
                "small_design",
                f"No p-value for '{key}' can be below {p_value.least:.3g}, however strong the effect, because {limit}. "
                "A larger value does not show that there is no effect.",
            )

    def _check_counts(self, key: str, test: Permanova, p_value: PValue) -> None:
        """Warn if it is only the allowance for event counts that keeps a key from being significant."""
        is_allowed_for = self.tested_matrix is not self.matrix
        if p_value.value > SIGNIFICANT and is_allowed_for and test.position().value <= SIGNIFICANT:
            self._warn(
                "unequal_counts",
                f"The groups of '{key}' differ in their event counts, which alone could set them this far apart. "
                'The p-value allows for that. For a sharper test, run the distances again with a common "depth".',
            )

    def _spread(self, key: str, test: Permanova, position: PValue) -> Bundle:
        spreads, p_value = test.spread()
        by_group = dict(zip(sorted(set(map(as_text, values_of(self.members, key)))), spreads.tolist(), strict=True))
        if p_value.value <= SIGNIFICANT:
            also = "as well as in position" if position.value <= SIGNIFICANT else "but not clearly in position"
            sizes = listed(f"{group} {spread:.3g}" for group, spread in by_group.items() if np.isfinite(spread))
            self._warn(
                "spread_differs",
                f"The groups of '{key}' differ in spread (p = {p_value.value:.2g}), {also}. The typical distance from "
                f"a sample to its group's centre is: {sizes}. Fewer events also widen a group.",
            )
        return {"by_group": by_group, "p_value": p_value.value}

    def _test(self, key: str, other: str | None, is_group: bool) -> Bundle:
        """Test one key, allowing for the other. Variation that both could explain goes to the batch's R squared."""
        design, labels = self._design(key, other), self.numbers[key]
        test = Permanova(self.matrix, design, self.spec.permutations, self.spec.seed)
        p_value = replace(test, matrix=self.tested_matrix).position()
        self._check_resolution(key, design, p_value)
        self._check_counts(key, test, p_value)
        alone = share_explained(self.matrix, design_of(labels))
        after_batch = design_of(labels, self.numbers[other]) if is_group and other else None
        return {
            "key": key,
            "f": test.f,
            "r_squared": share_explained(self.matrix, after_batch) if after_batch else alone,
            "r_squared_alone": alone,
            "p_value": p_value.value,
            "least_p_value": p_value.least,
            "reason": self._why_untested(key, other) if np.isnan(p_value.value) else None,
            "unit": "subject" if len(design.labels) < len(labels) else "sample",
        } | ({"spread": self._spread(key, test, p_value)} if is_group else {})

    def _check_confounding(self, group: str, batch: str) -> None:
        if (association := groups.association(self.numbers[group], self.numbers[batch])) >= CONFOUNDED:
            self._warn(
                "confounded",
                f"'{group}' and '{batch}' are confounded (Cramér's V is {association:.2f}). Only the batches that "
                "hold several groups can show a difference between groups.",
            )

    def _neighbor_agreement(self) -> dict[str, float]:
        """A donor's own tubes would give away an outcome that belongs to the donor, so those are no neighbours."""
        if not (outcome := self.spec.outcome or self.spec.group):
            return {"neighbor_correlation": np.nan, "neighbor_accuracy": np.nan}
        return groups.neighbor_agreement(
            self.matrix, values_of(self.members, outcome), self.numbers.get(self.spec.subject)
        )

    def result(self) -> Bundle:
        """Run the tests that the request asks for."""
        spec, tests, variation = self.spec, {}, None
        if spec.group:
            tests["group"] = self._test(spec.group, spec.batch, is_group=True)
        if spec.batch:
            tests["batch"] = self._test(spec.batch, spec.group, is_group=False)
            variation = groups.assay_variation(
                self.matrix, self._design(spec.batch, spec.group), spec.permutations, spec.seed
            )
        if spec.group and spec.batch:
            self._check_confounding(spec.group, spec.batch)
        return {
            "permanova": tests,
            "assay_variation": variation,
            "warnings": self.warnings,
        } | self._neighbor_agreement()
