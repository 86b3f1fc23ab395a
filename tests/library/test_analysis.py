import io
from pathlib import Path

import numpy as np
import pytest
from skbio import DistanceMatrix, TreeNode
from skbio.stats.distance import permanova
from skbio.stats.ordination import pcoa

import cytodist
from cytodist import from_array
from cytodist.analysis import structure
from cytodist.analysis.design import design_of
from cytodist.analysis.groups import assay_variation
from cytodist.errors import InputError
from tests.samples import ALL_EVENTS, codes, cohort

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(scope="module")
def samples():
    names = ["it's (odd):1", "a_b c", *map(str, range(10))]
    rows = enumerate(zip(cohort(0, 12, 600, 3), names, strict=True))
    return [
        from_array(
            values + 0.25 * (k % 2) + 2 * (k // 4),
            name=name,
            metadata={"group": "xy"[k % 2], "donor": k // 4, "k": k, "lot": k % 2},
        )
        for k, (values, name) in rows
    ]


@pytest.fixture(scope="module")
def result(samples):
    return cytodist.distances(samples)


@pytest.mark.parametrize(("table", "score"), [(9, -136), (10, -25.837)])
def test_the_thesis_assay_variation_scores(table, score):
    found = assay_variation(np.loadtxt(DATA / f"thesis_table_{table}.tsv"), design_of(1 * (np.arange(17) >= 9)), 999, 0)
    assert found["score"] == pytest.approx(score, abs=5e-4)
    assert found["p_value"] == 0.001 if table == 9 else 0.01 < found["p_value"] < 0.2


def test_assay_variation_with_three_batches_and_a_lone_sample():
    line = np.array([0, 1, 10, 11, 30.0])
    assert assay_variation(abs(line - line[:, None]), design_of(np.array([0, 0, 1, 1, 2])), 0, 0)["score"] == -8


def test_ordination_tests_and_tree_agree_with_scikit_bio(samples, result):
    found, theirs = (
        cytodist.analyse(result, samples, group="group", batch="donor", outcome="k"),
        DistanceMatrix(result.matrix, result.names),
    )
    axes = pcoa(theirs)
    assert abs(found.to_pandas().to_numpy()) == pytest.approx(abs(axes.samples.to_numpy()[:, :3]))
    assert found.ordination["variance_explained"] == pytest.approx(axes.proportion_explained.to_numpy()[:3])
    for role, key in (("group", "group"), ("batch", "donor")):
        test = permanova(theirs, [sample.metadata[key] for sample in samples], seed=0)
        alone = cytodist.analyse(result, samples, **{role: key}).permanova[role]
        assert alone["f"] == pytest.approx(test["test statistic"])
        assert alone["p_value"] == pytest.approx(test["p-value"], abs=0.06)
        assert found.permanova[role]["r_squared_alone"] == pytest.approx(alone["r_squared"])
    tree = TreeNode.read(io.StringIO(found.dendrogram["newick"]))
    assert [tip.name for tip in tree.tips()] == [result.names[k] for k in found.dendrogram["order"]]
    i, j, height, _ = found.dendrogram["linkage"][0]
    assert tree.find(result.names[int(i)]).distance(tree.find(result.names[int(j)])) == pytest.approx(height)
    nearest = (result.matrix + 99 * np.eye(12)).argmin(axis=1)
    assert found.neighbor_correlation == pytest.approx(np.corrcoef(np.arange(12), nearest)[0, 1])


def test_a_large_ordination_finds_the_same_axes(result, monkeypatch):
    whole = structure.ordination(result.matrix, 2)["coordinates"]
    monkeypatch.setattr(structure, "MAX_DENSE_SAMPLES", 5)
    assert structure.ordination(result.matrix, 2)["coordinates"] == pytest.approx(np.array(whole))


def test_strata_reveal_a_difference_within_donors(rng):
    samples = [
        from_array([[k // 2 * 5 + rng.normal(0, 0.1), k % 2]], metadata={"group": k % 2, "donor": k // 2})
        for k in range(20)
    ]
    result = cytodist.distances(samples)
    assert cytodist.analyse(result, samples, group="group").permanova["group"]["p_value"] > 0.5
    paired = cytodist.analyse(result, samples, group="group", batch="donor", strata="donor")
    assert paired.permanova["group"]["p_value"] < 0.01
    assert paired.permanova["batch"]["p_value"] is None and codes(paired) == {"constant_in_strata"}


def test_confounding_is_warned_of_and_untestable_keys_are_refused(samples, result):
    found = cytodist.analyse(result, samples, group="group", batch="lot")
    assert codes(found) == {"confounded", "not_testable", "repeated_subjects"}
    assert found.permanova["group"]["p_value"] is None and found.permanova["group"]["r_squared"] == 0
    assert found.permanova["group"]["reason"] == "'group' cannot be told apart from 'lot'."
    with pytest.raises(InputError, match="two samples in some group"):
        cytodist.analyse(result, samples, group="k")


@pytest.mark.parametrize(("p", "shares"), [(2, [0.64, 0.36, 0]), (1, [4 / 7, 3 / 7, 0]), ("inf", [1, 0, 0])])
def test_marker_shares_follow_their_definition(p, shares):
    found = cytodist.explain(
        from_array([[0, 0, 1]], "ABC"), from_array([[3, -4, 1]], "ABC"), metric={"type": "emd", "ground_p": p}
    )
    assert [(m["name"], m["direction"]) for m in found.markers] == [("B", "down"), ("A", "up"), ("C", "none")]
    assert [m["share"] for m in found.markers] == pytest.approx(shares)
    assert found.noise_floor is None and "no_noise_floor" in codes(found)


@pytest.mark.parametrize("summary", [{"type": "sum_of_squares", "bins": 64}, ALL_EVENTS])
def test_an_explanation_finds_the_cells_that_moved(rng, summary):
    first, second, same = rng.normal(0, 0.3, (3, 800, 3))
    second[:240, 1] += 4
    found = cytodist.explain(first, second, summary=summary, permutations=39)
    assert found.distance == pytest.approx(cytodist.distances([first, second], summary=summary).matrix[0, 1])
    assert found.markers[0]["name"] == "2" and found.markers[0]["shift"] == pytest.approx(1.2, abs=0.1)
    assert found.moves[0]["mass"] > 0.25 and "2 up" in found.moves[0]["description"]
    assert found.distance_over_noise > 3 and found.p_value == 1 / 40
    alike = cytodist.explain(first, same, summary=summary, permutations=39)
    assert alike.distance_over_noise < 1.2 and alike.p_value > 0.05
    assert cytodist.explain(first, first, summary=summary, permutations=3).moves == []


def test_the_noise_floor_is_the_distance_between_halves_of_even_a_sorted_sample(rng):
    floors = cytodist.distances([np.sort(rng.normal(size=n)) for n in (200, 20_000)], noise_floor=True).noise_floor
    assert 0.05 < floors[0] < 0.4 and 0.005 < floors[1] < 0.04


def test_a_rectangle_is_part_of_the_square(samples, result):
    assert cytodist.distances(samples[:3], against=samples[2:]).matrix == pytest.approx(result.matrix[:3, 2:])


def test_an_evaluation_agrees_with_its_parts(samples):
    candidates = [
        {"name": "means", "summary": {"type": "first_moment"}},
        {"name": "default"},
        {"name": "spread", "measure": {"type": "mean_distance"}},
        {"name": "no tree", "summary": {"type": "tree", "outcomes": ["lot"], "complexity": 0.9}},
    ]
    found = cytodist.evaluate(samples, candidates=candidates, outcome="k", batch="donor")
    rows = {row["name"]: row for row in found.similarity["candidates"]}
    means, default = (cytodist.distances(samples, **request) for request in ({"summary": {"type": "first_moment"}}, {}))
    alone, upper = cytodist.analyse(default, samples, batch="donor", outcome="k"), np.triu_indices(12, 1)
    assert rows["default"]["neighbor_correlation"] == alone.neighbor_correlation
    assert rows["default"]["assay_variation"] == alone.assay_variation
    assert rows["means"]["mean_correlation"] == pytest.approx(
        np.corrcoef(means.matrix[upper], default.matrix[upper])[0, 1]
    )
    assert rows["no tree"]["rank"] == 3 and "does not suit" in rows["no tree"]["error"]
    spread = found.diversity["candidates"][0]
    assert spread["outcome_correlation"] == pytest.approx(
        np.corrcoef(default.diversity[0]["values"], np.arange(12))[0, 1]
    )


def test_the_default_candidates_are_the_thesis_grid(samples):
    found = cytodist.evaluate(samples, prepare={"thresholds": dict.fromkeys("123", 3.0)}, outcome="k", batch="group")
    assert (len(found.similarity["candidates"]), len(found.diversity["candidates"])) == (62, 38)
    families = {row["family"]: row["candidates"] for row in found.similarity["families"]}
    assert (families["first_moment"], families["emd(ground_p=1)"], families["raw"], families["all"]) == (6, 8, 32, 62)


def test_a_tree_is_refitted_without_the_sample_whose_neighbour_is_sought(samples):
    tree, nearest = {"type": "tree", "outcomes": ["k"]}, []
    for sample in samples:
        library = cytodist.build_reference([other for other in samples if other is not sample], summary=tree)
        nearest.append(cytodist.neighbors([sample], library, k=1, predict="k").queries[0]["prediction"])
    fair, thesis = (
        cytodist.evaluate(samples, candidates=[{"summary": tree}], outcome="k", holdout=holdout).similarity[
            "candidates"
        ][0]
        for holdout in (True, False)
    )
    assert fair["neighbor_correlation"] == pytest.approx(np.corrcoef(np.arange(12), nearest)[0, 1])
    whole = cytodist.analyse(cytodist.distances(samples, summary=tree), samples, outcome="k")
    assert thesis["neighbor_correlation"] == whole.neighbor_correlation != fair["neighbor_correlation"]


@pytest.mark.parametrize(
    "request_",
    [{}, {"depth": "smallest", "seed": 3}, {"prepare": {"standardize": True}}, {"prepare": {"thresholds": "auto"}}],
    ids=str,
)
def test_an_explanation_with_a_job_explains_that_jobs_distance(request_):
    arrays = [values[: 600 + 50 * k] + 0.1 * k for k, values in enumerate(cohort(0, 6, 900, 3))]
    job = cytodist.distances(arrays, **request_)
    found = cytodist.explain(arrays[4], arrays[2], job=job, permutations=3)
    assert found.distance == pytest.approx(job.matrix[4, 2], rel=1e-9) and found.names == ["5", "3"]
    assert found.noise_floors == [job.noise_floor[4], job.noise_floor[2]]
    with pytest.raises(InputError, match="did not compare"):
        cytodist.explain(arrays[0], arrays[1] + 1, job=job)
    with pytest.raises(InputError, match="A job fixes prepare"):
        cytodist.explain(*arrays[:2], job=job, summary={"type": "events"})
