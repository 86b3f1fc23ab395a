"""What a contrast compares with what, and whether that can be tested."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.linalg import orth

from cytodist.analysis.design import ROUNDING, crossed, design_of
from cytodist.errors import InputError
from cytodist.metadata import as_groups, as_text, values_of
from cytodist.numeric.arrays import Floats, Ints, indicators
from cytodist.sample import SampleInfo
from cytodist.specs.jobs import ContrastSpec
from cytodist.text.messages import Notice, quoted
from cytodist.text.names import name_key

MIN_FREEDOM = 2
MAX_GROUPS = 50
MAX_UNPAIRED_SHARE = 1 / 3
_USUAL_BASELINE = re.compile(
    r"\b(controls?|ctrl|healthy|hd|hc|mock|naive|un(treated|stim\w*|infected)|vehicle|dmso|pbs|placebo|wt|wild ?type"
    r"|baseline|before|pre|normal|neg(ative)?|nr|non ?responders?)\b"
)


def _dose(name: str) -> float | None:
    with suppress(ValueError):
        return number if math.isfinite(number := float(name)) else None
    return None


def _group_name(value: object) -> str:
    """Spell a number in one way, so that "1" and "1.0" are one group. Text such as "01" or "1.10" is left as it is."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(as_text(value).split()))


def _in_order(names: set[str]) -> list[str]:
    """Sort by the number that a name starts with, and then alphabetically, so that "2 nM" comes before "10 nM"."""

    def key(name: str) -> tuple[float, list[str]]:
        dose = _dose(name.partition(" ")[0])
        return math.inf if dose is None else dose, [part.zfill(20) for part in re.findall(r"\d+|\D", name.casefold())]

    return sorted(sorted(names), key=key)


def _baseline(spec: ContrastSpec, names: list[str]) -> str:
    if spec.baseline is None:
        return next((name for name in names if _USUAL_BASELINE.search(name_key(name))), names[0])
    wanted = _group_name(spec.baseline)
    if not (found := [name for name in names if name.casefold() == wanted.casefold()]):
        raise InputError(f"The baseline '{wanted}' is not a value of '{spec.group}', which has {quoted(names, 20)}.")
    return found[0]


def _subjects(spec: ContrastSpec, samples: Sequence[SampleInfo]) -> Ints | None:
    """Without a subject key, copies of one tube count as one subject."""
    if spec.subject:
        return as_groups(values_of(samples, spec.subject))
    copies = as_groups([sample.hash for sample in samples])
    return copies if 1 < copies.max() + 1 < len(samples) else None


def _unpaired_share(labels: Ints, subjects: Ints) -> float:
    """Return the share of the subjects that are in only one group."""
    units = np.unique(crossed(labels, subjects), return_index=True)[1]
    return float(np.mean(np.bincount(subjects[units]) == 1))


class ContrastDesign:
    """The linear model of a contrast. Each comparison is one group against the baseline, or else the trend in a dose.

    A dose counts by the order of its values, so that 0, 0.005, 0.05 and 0.5 are evenly spaced. The effect is the change
    from the lowest dose to the highest.
    """

    def __init__(self, spec: ContrastSpec, samples: Sequence[SampleInfo]) -> None:
        self._spec, self.groups = spec, list(map(_group_name, values_of(samples, spec.group)))
        names = _in_order(set(self.groups))
        if len(names) < 2:
            raise InputError(f"'{spec.group}' is '{names[0]}' in every sample, so there is nothing to compare.")
        self.is_trend = None not in map(_dose, names) and len(names) > 2 and spec.baseline is None
        self.baseline = _baseline(spec, names)
        self.compared = [names[-1]] if self.is_trend else [name for name in names if name != self.baseline]
        numbers = {name: number for number, name in enumerate(names)}
        labels = np.array([numbers[group] for group in self.groups])
        self._batches = as_groups(values_of(samples, spec.batch)) if spec.batch else None
        self._subjects, self.warnings = _subjects(spec, samples), list[Notice]()
        self.units = design_of(labels, self._batches, None, self._subjects)
        if self._subjects is not None and (unpaired := _unpaired_share(labels, self._subjects)) < 1:
            self._settle_pairing(labels, self._subjects, unpaired)
        self._check_sizes(names)
        if self.is_trend:
            self.predictors = self.units.labels[:, None] / (len(names) - 1)
        else:
            self.predictors = indicators(self.units.labels)[:, [numbers[name] for name in self.compared]]
        varying = self.units.within_blocks(self.units.covariates)
        self.covariates = orth(varying, ROUNDING) if (np.abs(varying) > ROUNDING).any() else varying[:, :0]
        self._check_testable()

    def _settle_pairing(self, labels: Ints, subjects: Ints, unpaired: float) -> None:
        """A paired test learns nothing from a subject that is in only one group.

        If there are many of those, or a group has no pair, the pairing is ignored, which only makes tests cautious.
        """
        is_connected = design_of(labels, None, None, subjects).contrasts.shape[1] == labels.max()
        if unpaired > MAX_UNPAIRED_SHARE or not is_connected:
            self._subjects = crossed(labels, subjects)
            self.units = design_of(labels, self._batches, None, self._subjects)
            outcome = "The groups were compared as if unpaired. Give only the paired samples for a more sensitive test."
        else:
            outcome = "A subject that is in only one group adds nothing to the paired tests."
        if unpaired or not is_connected:
            message = f"Some subjects are not in all the groups. {outcome}"
            self.warnings.append(Notice(code="partly_paired", message=message))

    @property
    def phrase(self) -> str:
        """The words for this design in the summary, such as "with 'arm' against 'control'"."""
        if self.is_trend:
            return f"as a trend with '{self._spec.group}' from {self.baseline} to {self.compared[0]}"
        return f"with '{self._spec.group}' against '{self.baseline}'"

    @property
    def unit(self) -> str:
        return "sample" if self._subjects is None else "subject"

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

    def _check_testable(self) -> None:
        spec = self._spec
        if np.linalg.matrix_rank(self.units.residuals(self.predictors), 1e-6) < len(self.compared):
            raise InputError(
                f"'{spec.group}' cannot be told apart from '{spec.batch}', because some groups share no value of "
                f"'{spec.batch}' with the others. Leave those groups out, or normalise them by control tubes and leave "
                "out the batch."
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
