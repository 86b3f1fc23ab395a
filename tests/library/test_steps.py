"""A new step of preparation needs only its own class."""

import pickle
from typing import Literal

import numpy as np
import pytest

import cytodist
from cytodist.pipeline.encoding import decode, encode
from cytodist.prepare import preparation
from cytodist.prepare.step import Operation, Removal, SurveyingStep
from cytodist.summaries.summarised_sample import SummarisedSample
from cytodist.text.messages import warn_about
from tests.samples import AS_IS, cohort

ABOVE_MEDIAN = Removal("above_median", "dropping the upper half")


class LowerHalfStep(SurveyingStep[float], frozen=True):
    """Keeps the events below the cohort's median in the first channel, as the steps before it leave that."""

    name: Literal["lower_half"] = "lower_half"
    median: float | None = None

    @classmethod
    def fit(cls, cohort):
        return cls()

    @property
    def needs_survey(self):
        return self.median is None

    @property
    def findings_type(self):
        return list[float]

    def survey(self, index, events):
        return float(np.median(events.points[:, 0]))

    def refit(self, findings, samples):
        return LowerHalfStep(median=np.median(findings))

    def operation(self, sample, wanted):
        return Operation(wanted, lambda block: block.keep_only(block.values[:, 0] < self.median, ABOVE_MEDIAN))

    def warnings(self, reports):
        return warn_about(ABOVE_MEDIAN.counts_in(reports), "above_median", "Events were dropped")


def test_a_new_step_is_surveyed_applied_and_reported_after_the_others(monkeypatch, rng):
    monkeypatch.setattr(preparation, "AnyStep", preparation.AnyStep | LowerHalfStep)
    monkeypatch.setattr(preparation, "Preparation", preparation.Preparation.model_construct)
    arrays = [rng.normal(mean, 1, (1000, 2)) for mean in (4, 5, 6)]
    found = cytodist.distances(arrays, prepare={"standardize": True}, depth="smallest")
    kept = [np.count_nonzero(values[:, 0] < np.median(arrays[1][:, 0])) for values in arrays]
    assert found.events == kept and found.spec["depth"] == min(kept)
    assert f"dropped: 1 ({1000 - kept[0]}), 2 (500), 3 ({1000 - kept[2]})." in str(found.warnings)


def test_standardised_channels_tie_without_regard_to_the_order_of_rows(rng):
    arrays = list(cohort(0, 3, 60_000, 6))
    first, *others = (
        cytodist.distances([rng.permutation(values) for values in arrays], prepare={"standardize": True}).matrix
        for _ in range(4)
    )
    assert np.array(others) == pytest.approx(np.array([first] * 3), rel=1e-9)


@pytest.mark.parametrize(
    "summary",
    [
        *({"type": kind} for kind in ("first_moment", "sum_of_squares", "equal_bins", "kmeans", "marginals", "cdf")),
        {"type": "density", "draws": 16},
        {"type": "events", "pick": "first", "count": 70},
    ],
    ids=lambda summary: summary["type"],
)
def test_every_summary_and_model_survives_a_task_file_and_a_library_file(tmp_path, summary):
    library = cytodist.build_reference(list(cohort(0, 3, 60, 2)), prepare=AS_IS, summary=summary)
    library.save(tmp_path / "library")
    loaded = cytodist.Library.load(tmp_path / "library")
    assert encode([loaded.model, loaded.summarised]) == encode([library.model, library.summarised])
    decoded = decode(encode(library.summarised), list[SummarisedSample])
    assert repr(decoded) == repr(loaded.summarised) and loaded.frozen == library.frozen


def test_a_result_keeps_its_bins_through_pickle():
    arrays = list(cohort(0, 3, 200, 2))
    result = pickle.loads(pickle.dumps(cytodist.distances(arrays)))
    assert cytodist.explain(*arrays[:2], job=result, permutations=0).distance == pytest.approx(result.matrix[0, 1])
