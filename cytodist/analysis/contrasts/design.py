"""What a contrast compares with what, and whether that can be tested."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.linalg import orth

from cytodist.analysis.design import ROUNDING, design_of
from cytodist.errors import InputError
from cytodist.metadata import as_groups, as_text, outcomes_of, values_of
from cytodist.numeric.arrays import Floats, Ints, indicators
from cytodist.sample import SampleLabel
from cytodist.specs.jobs import ContrastSpec
from cytodist.text.messages import quoted
from cytodist.text.names import name_key

MIN_FREEDOM = 2
MAX_GROUPS = 50
_USUAL_BASELINE = re.compile(
    r"controls?|ctrl|healthy( \w+)?|hd|hc|mock|naive|un(treated|stim\w*|infected)|vehicle|dmso|placebo|wt|wild ?type"
    r"|baseline|before|pre|normal|nr|non ?responders?"
)


def _doses(names: Sequence[str]) -> Floats | None:
    """Return the groups' names as numbers, if they all are."""
    with suppress(ValueError):
        numbers = np.array(names, np.float64)
        return numbers if np.isfinite(numbers).all() else None
    return None


def _baseline(spec: ContrastSpec, names: list[str]) -> str:
    if spec.baseline is None:
        return next((name for name in names if _USUAL_BASELINE.fullmatch(name_key(name))), names[0])
    wanted = " ".join(as_text(spec.baseline).split())
    if not (found := [name for name in names if name.casefold() == wanted.casefold()]):
        raise InputError(f"The baseline '{wanted}' is not a value of '{spec.group}', which has {quoted(names, 20)}.")
    return found[0]


class ContrastDesign:
    """The linear model of a contrast. Each comparison is one group against the baseline, or else the trend in a dose.

    A dose counts by the order of its values, so that 0, 0.005, 0.05 and 0.5 are evenly spaced. The effect is the change
    from the lowest dose to the highest.
    """

    def __init__(self, spec: ContrastSpec, samples: Sequence[SampleLabel]) -> None:
        self._spec, self.groups = spec, list(map(as_text, outcomes_of(samples, spec.group)))
        names = sorted(set(self.groups))
        if (doses := _doses(names)) is not None:
            names = [names[k] for k in np.argsort(doses, kind="stable")]
        if len(names) < 2:
            raise InputError(f"All the samples have the '{spec.group}' '{names[0]}', so there is nothing to compare.")
        self.is_trend = doses is not None and len(names) > 2 and spec.baseline is None
        self.baseline = _baseline(spec, names)
        self.compared = [names[-1]] if self.is_trend else [name for name in names if name != self.baseline]
        numbers = {name: number for number, name in enumerate(names)}
        labels = np.array([numbers[group] for group in self.groups])
        self._batches, self._subjects = (
            as_groups(values_of(samples, key)) if key else None for key in (spec.batch, spec.subject)
        )
        self.units = design_of(labels, self._batches, None, self._subjects)
        self._check_sizes(names)
        if self.is_trend:
            self.predictors = self.units.labels[:, None] / (len(names) - 1)
        else:
            self.predictors = indicators(self.units.labels)[:, [numbers[name] for name in self.compared]]
        varying = self.units.within_blocks(self.units.covariates)
        self.covariates = orth(varying, ROUNDING) if (np.abs(varying) > ROUNDING).any() else varying[:, :0]
        self._check_testable(labels)

    @property
    def unit(self) -> str:
        return "sample" if len(self.units.labels) == len(self.units.units) and self._subjects is None else "subject"

    @property
    def freedom(self) -> int:
        fitted = int(self.units.blocks.max()) + 1 + self.covariates.shape[1] + len(self.compared)
        return int(len(self.predictors) - fitted)

    def _check_sizes(self, names: Sequence[str]) -> None:
        spec, sizes = self._spec, np.bincount(self.units.labels)
        if not self.is_trend and (alone := [name for name, size in zip(names, sizes, strict=True) if size < 2]):
            raise InputError(
                f"The groups {quoted(alone)} of '{spec.group}' have only one {self.unit} each, which cannot show how "
                f"{self.unit}s vary. Leave them out, or join them with another group."
            )
        if not self.is_trend and len(names) > MAX_GROUPS:
            raise InputError(f"'{spec.group}' has {len(names):,} groups, past the limit of {MAX_GROUPS}.")

    def _check_testable(self, labels: Ints) -> None:
        spec = self._spec
        if np.linalg.matrix_rank(self.units.residuals(self.predictors), 1e-6) < len(self.compared):
            alone = design_of(labels, None, None, self._subjects)
            is_batch = spec.batch and alone.contrasts.shape[1] > self.units.contrasts.shape[1]
            key = spec.batch if is_batch or not spec.subject else spec.subject
            other_way = ", or normalise them by control tubes and leave out the batch" if key == spec.batch else ""
            raise InputError(
                f"'{spec.group}' cannot be told apart from '{key}', because some groups share no value of '{key}' with "
                f"the others. Leave those groups out{other_way}."
            )
        if self.freedom < MIN_FREEDOM:
            raise InputError(
                f"There are too few {self.unit}s to test '{spec.group}'. It takes at least two in each of two groups, "
                "or three pairs, and one more for each further batch."
            )

    def sample_weights(self) -> Floats:
        """Return a row for each comparison, with the weights by which the samples' values add up to its effect."""
        of_units = np.linalg.pinv(self.units.residuals(self.predictors))
        return np.asarray((of_units / np.bincount(self.units.units))[:, self.units.units])
