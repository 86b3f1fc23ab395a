"""Join the tubes of one specimen, which were stained for different markers, into one vector of means."""

from collections.abc import Sequence

import numpy as np

from cytodist.errors import PreparationError
from cytodist.metadata import as_text, values_of
from cytodist.prepare.preparation import Preparation
from cytodist.sample import SampleInfo
from cytodist.specs.pairing import joining_key
from cytodist.specs.summaries import SummarySpec
from cytodist.summaries.summarised_sample import SummarisedSample
from cytodist.summaries.types import Moments, expect
from cytodist.text.messages import quoted

Specimens = dict[str, list[int]]
"""The indexes of each specimen's tubes, under the specimen's name. Specimens are in order of first appearance."""


def specimens_of(summary: SummarySpec, samples: Sequence[SampleInfo]) -> Specimens:
    """Group the samples by the metadata key in `summary.join`. Without such a key, the result is empty."""
    specimens: Specimens = {}
    if key := joining_key(summary):
        for index, value in enumerate(values_of(samples, key)):
            specimens.setdefault(as_text(value), []).append(index)
    return specimens


def check_complete(specimens: Specimens, preparation: Preparation) -> None:
    """Refuse a specimen if one of the compared markers is in none of its tubes."""
    for specimen, tubes in specimens.items():
        columns = zip(*(preparation.columns[index] for index in tubes), strict=True)
        if missing := [name for name, found in zip(preparation.channels, columns, strict=True) if set(found) == {None}]:
            raise PreparationError(
                f"No tube of specimen '{specimen}' has {quoted(missing)}. Leave those out with prepare.channels, or "
                "use robust_correlation, which accepts missing values."
            )


def joined(tubes: Sequence[SummarisedSample]) -> SummarisedSample:
    """Average each marker over the tubes that have it."""
    values = np.array([expect(tube.summary, Moments).values for tube in tubes])
    with np.errstate(invalid="ignore"):
        means = np.nansum(values, axis=0) / np.count_nonzero(np.isfinite(values), axis=0)
    return SummarisedSample(Moments(means), tubes[0].report)
