"""Refuse a job whose largest task would need more memory than the limit allows.

The unit is one prepared event: a float64 for each channel, a weight and a key. The factors were measured.
"""

from cytodist.limits import Limits
from cytodist.pipeline import resolved
from cytodist.pipeline.resolving import summary_and_metric
from cytodist.specs import summaries
from cytodist.specs.jobs import Depth
from cytodist.specs.summaries import SummarySpec
from cytodist.summaries.pool import events_per_sample

PREPARING_COPIES = 2
MEDIAN_COPIES = 4
EXPLAINING_COPIES = 8
"""A permutation test holds both samples, their union, and the two parts that it deals the union into."""


def _sample_copies(summary: SummarySpec) -> int:
    """Return how many times the size of a sample's prepared events a task needs to summarise and compare it."""
    match summary:
        case summaries.FirstMoment() | summaries.SecondMoment():
            return PREPARING_COPIES
        case summaries.Marginals():
            return 9
        case summaries.PureEvents(count="all"):
            return 5
        case _:
            return 3


def _pool_copies(summary: SummarySpec) -> int:
    """Return how many times the size of the pooled events a task needs to fit the summary's model."""
    match summary:
        case summaries.EqualBins():
            return 7
        case summaries.Supervised() | summaries.KMeans():
            return 3
        case _:
            return 1 if summary.NEEDS_FITTING else 0


def _check(
    limits: Limits, cohort: resolved.ResolvedCohort, summary: SummarySpec, depth: Depth = None, min_copies: int = 0
) -> None:
    largest, channels = max(cohort.samples, key=lambda info: info.events), len(cohort.preparation.channels)
    counts = [sample.events for sample in cohort.samples]
    kept = min(largest.events, min(counts) if depth == "smallest" else depth or largest.events)
    summarising = (max(_sample_copies(summary), min_copies) - PREPARING_COPIES) * kept
    fitting = 0
    if not (cohort.frozen and summary.is_fitted):
        pooled = counts if summary.is_fitted else [kept]
        drawn = events_per_sample(summary, pooled, channels) or kept
        fitting = _pool_copies(summary) * sum(min(count, drawn) for count in pooled)
    needed = (PREPARING_COPIES * largest.events + max(summarising, fitting)) * (8 * channels + 16)
    limits.check("max_memory_bytes", needed, f"The job would need about {{}} bytes for '{largest.name}'")


def check_memory(job: resolved.ResolvedJob, limits: Limits) -> None:
    """Check the tasks that read events. Each kind of job checks the size of its own result."""
    match job:
        case resolved.DistancesJob():
            _check(limits, job.cohort, summary_and_metric(job.spec, job.cohort)[0], job.spec.depth)
        case resolved.ExplanationJob():
            copies = EXPLAINING_COPIES if job.spec.permutations else 0
            _check(limits, job.cohort, summary_and_metric(job.spec, job.cohort)[0], job.spec.depth, copies)
        case resolved.DiversityJob():
            _check(limits, job.cohort, job.spec.summary, job.spec.depth)
        case resolved.ReferenceJob():
            _check(limits, job.cohort, job.spec.summary)
        case resolved.AdditionJob() | resolved.NeighborsJob():
            assert job.cohort.frozen
            _check(limits, job.cohort, job.cohort.frozen.summary)
        case resolved.PreparationJob():
            _check(limits, job.cohort, summaries.FirstMoment())
        case resolved.ContrastJob():
            _check(limits, job.cohort, summaries.FirstMoment(), min_copies=MEDIAN_COPIES)
        case resolved.EvaluationJob():
            for candidate in job.spec.candidates or []:
                _check(limits, job.cohort, candidate.summary)
