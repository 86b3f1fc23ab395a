"""A new step of preparation needs only its own class and a field of the spec."""

import pickle
from typing import Literal

import numpy as np
import pytest

import cytodist
from cytodist.pipeline.encoding import decode, encode
from cytodist.pipeline.stages.preparing import Preparing
from cytodist.prepare import preparation
from cytodist.prepare.step import Operation, Removal, SurveyingStep
from cytodist.specs.prepare import Prepare
from cytodist.summaries.summarised_sample import SummarisedSample
from cytodist.text.messages import warn_about
from tests.samples import AS_IS, cohort

ABOVE_MEDIAN = Removal("above_median", "dropping the upper half")


class PrepareWithLowerHalf(Prepare):
    lower_half: bool | float = False


class LowerHalfStep(SurveyingStep[float], frozen=True):
    """Keeps the events below the cohort's median in the first channel, as the steps before it leave that."""

    name: Literal["lower_half"] = "lower_half"
    median: float | None = None

    @classmethod
    def fit(cls, cohort):
        asked = cohort.spec.lower_half
        return cls(median=None if asked is True else asked) if asked else None

    @property
    def needs_survey(self):
        return self.median is None

    @property
    def findings_type(self):
        return float

    def survey(self, sample, prepare):
        return float(np.median(prepare().points[:, 0]))

    def refit(self, findings, samples):
        return LowerHalfStep(median=np.median(findings))

    @classmethod
    def phrase(cls, spec):
        return "cut to their lower half" if spec.lower_half else None

    def key(self, index):
        return str(self.median)

    def resolve(self, spec):
        return spec if self.needs_survey else spec.model_copy(update={"lower_half": self.median})

    def operation(self, sample, wanted):
        return Operation(wanted, lambda block: block.keep_only(block.values[:, 0] < self.median, ABOVE_MEDIAN))

    def warnings(self, reports):
        return warn_about(ABOVE_MEDIAN.counts_in(reports), "above_median", "Events were dropped")


@pytest.fixture
def with_new_step(monkeypatch):
    """Do what naming the class in `AnyStep` does."""
    any_step = preparation.AnyStep | LowerHalfStep

    class Preparation(preparation.Preparation):
        steps: list[any_step]

    monkeypatch.setattr(preparation, "AnyStep", any_step)
    monkeypatch.setattr(preparation, "Preparation", Preparation)


def test_a_new_step_is_surveyed_applied_and_reported_after_the_others(with_new_step, rng):
    arrays = [rng.normal(mean, 1, (1000, 2)) for mean in (4, 5, 6)]
    found = cytodist.distances(
        arrays, prepare=PrepareWithLowerHalf(standardize=True, lower_half=True), depth="smallest"
    )
    kept = [np.count_nonzero(values[:, 0] < np.median(arrays[1][:, 0])) for values in arrays]
    assert found.events == kept and found.spec["depth"] == min(kept)
    assert f"dropped: 1 ({1000 - kept[0]}), 2 (500), 3 ({1000 - kept[2]})." in str(found.warnings)


def test_a_new_step_is_frozen_in_a_job_and_in_a_reference(with_new_step, rng):
    arrays = [rng.normal(mean, 1, (1000, 2)) for mean in (4, 5, 6)]
    prepare = PrepareWithLowerHalf(lower_half=True)
    job, library = cytodist.distances(arrays, prepare=prepare), cytodist.build_reference(arrays, prepare=prepare)
    assert cytodist.explain(*arrays[1:], job=job, permutations=0).distance == pytest.approx(job.matrix[1, 2])
    assert cytodist.neighbors(arrays[2:], library, k=1).queries[0]["neighbors"][0]["distance"] == 0


@pytest.mark.parametrize("prepare", [{}, {"standardize": True}], ids=str)
def test_a_replayed_spec_has_the_cache_keys_of_its_job(monkeypatch, prepare):
    keys, prepared = [], Preparing.prepared
    monkeypatch.setattr(Preparing, "prepared", lambda self, k: (keys.append(self.key(k)), prepared(self, k))[1])
    arrays = [150 * np.sinh(values * 1.5) for values in cohort(0, 2, 500, 3)]
    first = cytodist.distances(arrays, prepare=prepare, threads=1)
    cytodist.distances(arrays, prepare=first.spec["prepare"], threads=1)
    assert first.spec["prepare"]["transform"] != "none" and len(set(keys)) == 2


@pytest.mark.parametrize("peaks", [(0, 3), (3, 7)])
def test_a_given_valley_is_found_by_any_name_of_its_channel(rng, peaks):
    def tubes(peaks):
        return [cytodist.from_array(rng.normal(rng.choice(peaks, (3000, 1)), 0.4), ["CD4"]) for _ in range(2)]

    automatic = AS_IS | {"thresholds": "auto"}
    valley = cytodist.build_reference(tubes(peaks), prepare=automatic).frozen.prepare.valleys["CD4"]
    found = cytodist.distances(tubes((0, 3, 7)), prepare=automatic | {"valleys": {"cd4": valley}})
    assert all(peaks[0] < own["CD4"] < peaks[1] for own in found.spec["prepare"]["thresholds"]["values"].values())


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
