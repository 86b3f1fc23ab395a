"""Adding and removing members gives the library that measuring all of them afresh gives."""

import hashlib
import tracemalloc

import numpy as np
import pytest

import cytodist
from cytodist.analysis import spacing
from cytodist.errors import ConflictError, InputError, LimitError
from cytodist.limits import Limits
from cytodist.pipeline.in_memory import InMemoryStore
from tests.samples import AS_IS, as_fcs, cohort

RECIPES = [
    {"summary": {"type": "sum_of_squares", "bins": 16}},
    {"summary": {"type": "sum_of_squares", "bins": 16, "center": "mean"}, "subject": "donor"},
    {"summary": {"type": "first_moment"}},
    {"summary": {"type": "density", "count": 30, "draws": 32}, "metric": {"type": "lp", "p": 1}},
]


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_any_run_of_additions_and_removals_keeps_the_spacings_true(recipe, rng, monkeypatch):
    monkeypatch.setattr(spacing, "MAX_LIMIT_SETTERS", 10)
    wholes = list(cohort(0, 12, 600, 3))
    parts = [half for whole in wholes for half in (whole[:300], whole[300:])]  # Each has a replicate.
    tubes = [cytodist.from_array(own, name=str(k), metadata={"donor": k // 2}) for k, own in enumerate(parts)]
    library = cytodist.build_reference(tubes[:12], prepare=AS_IS, **recipe)
    for _ in range(16):
        members, revision = [member.id for member in library.members], library.revision
        if rng.random() < 0.5:
            library = cytodist.remove_from_reference(library, str(rng.choice(members)))
        else:
            outside = [tube for tube in tubes if tube.name not in members]
            library = cytodist.extend_reference(library, [outside[k] for k in rng.permutation(len(outside))[:2]])
        afresh = np.array(list(map(spacing.SpacingMeter(library).of, range(len(library.members)))))
        assert np.column_stack([library.nearest, library.nearest_distinct]) == pytest.approx(afresh, nan_ok=True)
        assert library.revision == revision + 1


def test_a_saved_library_keeps_its_revision_and_its_last_member(tmp_path):
    library = cytodist.remove_from_reference(cytodist.build_reference(list(cohort(0, 2, 50, 2))), "1")
    library.save(tmp_path / "library")
    found = cytodist.neighbors(list(cohort(1, 1, 50, 2)), cytodist.Library.load(tmp_path / "library"))
    assert found.spec["revision"] == found.provenance["revision"] == 2
    with pytest.raises(ConflictError, match="last member"):
        cytodist.remove_from_reference(library, "2")
    with pytest.raises(InputError, match="no member '1'"):
        cytodist.remove_from_reference(library, "1")


def test_provenance_has_a_files_hash_only_if_the_file_is_as_it_was_read(tmp_path):
    paths = [tmp_path / "kept.fcs", tmp_path / "changed.fcs"]
    for path, values in zip(paths, cohort(0, 2, 50, 2), strict=True):
        path.write_bytes(as_fcs(values))
    samples = [cytodist.read(path)[0] for path in paths]
    paths[1].write_bytes(b"other")
    hashes = [each["sha256"] for each in cytodist.distances(samples).provenance["inputs"]]
    assert hashes == [hashlib.sha256(paths[0].read_bytes()).hexdigest(), None]


@pytest.mark.parametrize(
    "job",
    [
        lambda tubes: cytodist.distances(tubes, threads=1),
        lambda tubes: cytodist.distances(tubes, summary={"type": "marginals"}, noise_floor=True, threads=1),
        lambda tubes: cytodist.explain(*tubes, permutations=1, threads=1),
    ],
    ids=["default", "marginals", "explanation"],
)
def test_a_job_is_refused_under_a_memory_limit_that_it_would_pass(job, monkeypatch):
    tubes = [cytodist.from_array(values) for values in cohort(0, 2, 60_000, 20)]
    job([cytodist.from_array(values) for values in cohort(0, 2, 60, 20)])
    tracemalloc.start()
    job(tubes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setattr(InMemoryStore, "limits", Limits(max_memory_bytes=int(0.95 * peak)))
    with pytest.raises(LimitError, match="MAX_MEMORY_BYTES"):
        job(tubes)
    monkeypatch.setattr(InMemoryStore, "limits", Limits(max_memory_bytes=2 * peak))
    job(tubes)
