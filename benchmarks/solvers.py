"""The exact solvers on one core, with every value checked against the peer's."""

import resource
from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

import cytodist
from benchmarks import peers
from benchmarks.harness import public_cohort, ratio_row, ratio_table, timed
from cytodist import metrics
from cytodist.metrics.pairs import Pairs, dense_weights
from tests.samples import cohort


def summarised(samples, **summary):
    """Return a library, its summaries, and a function that solves given pairs of them as a tile does."""
    library = cytodist.build_reference(samples, summary=summary)
    frozen, summaries = library.frozen, [member.summary for member in library.summarised]

    def solve(pairs):
        ends = np.array(pairs).T.copy()
        tile = Pairs(frozen.summary, library.model, len(frozen.channels), summaries, *ends)
        return metrics.compare(frozen.metric, tile).values

    return library, summaries, solve


def race(name, solve, pairs, rivals, floor, goal):
    values, ours = timed(lambda: solve(pairs), 0.1)
    results = [timed(lambda rival=rival: [rival(i, j) for i, j in pairs], 0.1) for rival in rivals]
    for right, _ in results:
        np.testing.assert_allclose(values, right, rtol=1e-9)
    ratio_row(name, ours / len(pairs), min(seconds for _, seconds in results) / len(pairs), floor, goal)


def shared_bins(label, samples, bins):
    library, summaries, solve = summarised(samples, type="sum_of_squares", bins=bins, center="mean")
    masses, ground = dense_weights(summaries, np.arange(bins)), cdist(*[library.model.centres] * 2)
    pairs = list(combinations(range(len(samples)), 2))[: 120 if bins == 256 else 21]
    for against, peer, floor, goal in (
        ("POT", peers.pot, 10, 25),
        ("POT after cancelling", peers.pot_after_cancelling, 3, 6),
    ):
        rival = lambda i, j, peer=peer: peer(masses[i], masses[j], ground)  # noqa: E731
        race(f"{bins:,} bins with pooled centres, {label}; {against}", solve, pairs, [rival], floor, goal)


def own_points(name, samples, floor, goal, **summary):
    _, summaries, solve = summarised(samples, type="sum_of_squares", **summary)

    def rival(i, j):
        return peers.pot_on_summaries(summaries[i], summaries[j])

    race(f"{name}; POT", solve, list(combinations(range(len(samples)), 2))[:120], [rival], floor, goal)


def events(label, samples, count):
    _, summaries, solve = summarised(samples[:: len(samples) // 4][:4], type="events", count=count)
    points = [summary.points for summary in summaries]
    rivals = [lambda i, j, peer=peer: peer(points[i], points[j]) for peer in (peers.pot_on_events, peers.hungarian)]
    pairs = list(combinations(range(4), 2)) if count <= 1024 else [(0, 1), (2, 3)]
    race(f"{count:,} events, {label}; the faster of POT and SciPy", solve, pairs, rivals, 6, 20)


def run(seed):
    ratio_table("Solvers: one pair on one core")
    cohorts = {f"{d} channels": list(cohort(seed, 16, 20_000, d)) for d in (4, 8, 40)}
    cohorts["Spectre"] = public_cohort("spectre_wnv_bm")
    for label, samples in cohorts.items():
        if samples:
            own_points(f"The default, {label}", samples, 7, 15)
            for bins in (256, 1024):
                shared_bins(label, samples, bins)
            own_points(f"256 bins per sample, {label}", samples, 3, 6, scope="per_sample")
            for count in (1024, 4096) if label in ("8 channels", "Spectre") else (1024,):
                events(label, samples, count)
    print(f"\nPeak memory, peers included: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")
