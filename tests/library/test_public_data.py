"""Real instrument files, which are other people's and are not in the repository."""

import csv
import json

import flowio
import numpy as np
import pytest

import cytodist
from cytodist.errors import PreparationError, ReadError
from cytodist.io.spillover import read_spillover
from tests.samples import codes, means, read_bytes


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def cohort(public, name):
    folder = public / "data/cohorts" / name
    return [cytodist.read(folder / row["file"], metadata=row)[0] for row in rows(folder / "samples.csv")]


def test_every_file_gives_its_manifests_counts_and_means(public):
    files = json.loads((public / "data/fcs/manifest.json").read_text())["files"]
    assert len(files) > 30
    for entry in files:
        path = public / "data/fcs" / entry["file"]
        if entry["expect"] == "error":
            with pytest.raises(ReadError, match="truncated"):
                cytodist.read(path)
            continue
        sample = cytodist.read(path)[0]
        assert sample.header.events == entry["event_count"], path.name
        assert [c.mean for c in sample.header.channels] == pytest.approx(entry["mean_linear"], rel=1e-9), path.name
        if path.stem not in ("cytek_aurora_raw", "lsrii_already_compensated"):
            assert "arcsinh" in str(cytodist.diversity([sample]).spec["prepare"]["transform"]), path.name


def test_cytof_is_compared_on_its_panel(public):
    result = cytodist.distances(cohort(public, "krieg_pd1_cytof"))
    assert result.channels == [row["channel"] for row in rows(public / "data/cohorts/krieg_pd1_cytof/panel.csv")]
    assert result.spec["prepare"]["transform"] == {"type": "arcsinh", "cofactor": 5}
    assert "(35 events)" in str(result.warnings)


def test_conventional_flow_is_compensated_as_flowio_and_numpy_would(public):
    samples = cohort(public, "ot_activation_lsrii")
    file = flowio.FlowData(public / "data/cohorts/ot_activation_lsrii" / samples[0].file)
    cells = file.text["spill"].split(",")
    values = file.as_array(preprocess=False)[:, [file.pnn_labels.index(name) for name in cells[1:12]]]
    right = np.arcsinh(np.linalg.solve(np.array(cells[12:], float).reshape(11, 11).T, values.T).T / 150).mean(axis=0)
    assert cytodist.distances(samples).channels == cells[1:12]
    assert means(samples, clean="none")[0] == pytest.approx(right)


def test_transformed_tables_are_taken_as_they_are(public):
    samples = cohort(public, "hipc_tcell_multicentre")
    result = cytodist.distances(samples)
    assert (len(result.channels), result.spec["prepare"]["transform"]) == (7, "none")
    assert all(cytodist.diversity([sample]).spec["prepare"]["transform"] == "none" for sample in samples)


def test_a_cohort_saved_as_csv_gives_the_same_matrix(public, tmp_path):
    samples = cohort(public, "spectre_wnv_bm")
    lines = ([[c.name for c in s.header.channels], *s.events.values.astype(str)] for s in samples)
    tables = [read_bytes(tmp_path, "\n".join(map(",".join, text)))[0] for text in lines]
    for summary in ({"type": "sum_of_squares"}, {"type": "events", "count": 100}):
        first, second = (cytodist.distances(each, summary=summary).matrix for each in (samples, tables))
        assert second == pytest.approx(first, rel=1e-6)


def test_a_processed_file_is_never_processed_again(public):
    [sample] = cytodist.read(public / "data/fcs/lsrii_already_compensated.fcs")
    with pytest.raises(PreparationError, match=r"'B515-A'.* transformed already.*'B710-A'.* linear"):
        cytodist.distances([sample])
    stored = {channel.name: channel.mean for channel in sample.header.channels}
    assert means([sample], channels=["B515-A", "G560-A"], clean="none")[0] == pytest.approx(
        [stored["B515-A"], stored["G560-A"]]
    )
    assert means([sample], channels=["B515-A", "B710-A"], transform="none", clean="none")[0] == pytest.approx(
        [stored["B515-A"], stored["B710-A"]]
    )


@pytest.mark.parametrize(
    ("name", "channels", "cofactor"),
    [
        ("spectre_scale_values", 9, 150),
        ("tidytof_cytof", 31, 5),
        ("spectre_channel_values", 12, None),
        ("spectre_r_rownames_mangled_headers", 26, None),
    ],
)
def test_exported_tables(public, name, channels, cofactor):
    result = cytodist.diversity(cytodist.read(public / f"data/csv/{name}.csv"))
    assert len(result.channels) == channels
    assert result.spec["prepare"]["transform"] == ({"type": "arcsinh", "cofactor": cofactor} if cofactor else "none")


@pytest.mark.parametrize(("name", "size"), [("flowkit_hash_header", 8), ("flowkit_complete", 14), ("r_rownames", 11)])
def test_exported_spillover_tables(public, name, size):
    assert np.shape(read_spillover((public / f"data/csv/spillover_{name}.csv").read_bytes()).matrix) == (size, size)


def test_any_marker_of_a_real_tube_is_seen(public, rng):
    tubes = cohort(public, "krieg_pd1_cytof")
    library, tube = cytodist.build_reference(tubes), max(tubes, key=lambda tube: tube.header.events)
    names = [channel.name for channel in tube.header.channels]
    values = np.arcsinh(tube.events.values[:, [names.index(name) for name in library.frozen.channels]] / 5)
    first, second = np.split(rng.permutation(values)[:16_000], 2)
    halves = [first, second, *(second + shift * step for shift in (1, 5) for step in np.eye(25))]
    first, *others = (cytodist.from_array(5 * np.sinh(half), library.frozen.channels) for half in halves)
    [found] = cytodist.distances([first], against=others, reference=library).matrix
    assert (
        found[0] < 0.45 and found[1:26] == pytest.approx(1.225, abs=0.275) and found[26:] == pytest.approx(5.3, abs=0.4)
    )


def test_responders_differ_once_the_batch_is_allowed_for(public):
    patients = [tube for tube in cohort(public, "krieg_pd1_cytof") if tube.metadata["group"] != "HD"]
    found = cytodist.analyse(cytodist.distances(patients), patients, group="group", batch="batch")
    assert found.permanova["group"]["p_value"] < 0.01


def test_bead_runs_that_drifted_are_flagged_and_those_after_qc_are_not(public):
    runs = {path.stem: cytodist.read(path)[0] for path in sorted(public.glob("data/cohorts/aurora_qc_beads/*.fcs"))}
    after = [run for name, run in runs.items() if "After" in name]
    prepare = {"channels": [channel.name for channel in after[0].header.channels if channel.kind == "detector"]}

    def judged(run):
        library = cytodist.build_reference([other for other in after if other is not run], prepare=prepare)
        return cytodist.neighbors([run], library).queries[0]

    assert not any(judged(run)["unlike_any"] for run in after)
    assert judged(runs["Aug20_Before"])["unlike_any"] and (worst := judged(runs["Aug21_Before"]))["unlike_any"]
    assert worst["drift"][0]["name"] == "R1-A" and np.expm1(worst["drift"][0]["change"]) == pytest.approx(
        -0.18, abs=0.01
    )


@pytest.mark.parametrize("name", ["spectre_wnv_bm", "krieg_pd1_cytof"])
def test_robust_correlation_does_not_warn_of_untouched_cohorts(public, name):
    assert "mostly_sparse" not in codes(cytodist.distances(cohort(public, name), metric={"type": "robust_correlation"}))


def test_thresholds_by_batch_correspond(public):
    samples, by_batch = cohort(public, "spectre_wnv_bm"), {"by": "batch", "default": "auto"}
    found = cytodist.distances(samples, prepare={"channels": ["Ly6G", "CD11b", "Ly6C"], "thresholds": by_batch})
    for levels in found.spec["prepare"]["thresholds"]["values"].values():
        assert 1000 < levels["Ly6G"] < 2200 and 1500 < levels["CD11b"] < 3500 and 8000 < levels["Ly6C"] < 14_000


def test_a_panel_labels_real_tubes(public):
    panel = {"table": (public / "data/cohorts/ot_activation_lsrii/markers.csv").read_text()}
    found = cytodist.distances(cohort(public, "ot_activation_lsrii")[:2], prepare={"panel": panel})
    assert found.markers == ["CD8", "Va2", "CD69", "CD44", "CD4", "CD11c"]


def test_one_bright_event_leaves_a_real_cohort_alone(public):
    samples = cohort(public, "spectre_wnv_bm")[:3]
    values = samples[0].events.values.copy()
    values[0, 0] = 700_000
    spoilt = cytodist.from_array(values, [channel.name for channel in samples[0].header.channels])
    before, after = (cytodist.distances([first, *samples[1:]]) for first in (samples[0], spoilt))
    assert after.spec["prepare"] == before.spec["prepare"] and after.matrix == pytest.approx(before.matrix, rel=0.05)


def test_raw_files_are_compensated_and_then_not_again(public):
    patterns = ["cohorts/ot_*/*_2?.fcs", "fcs/facsaria_flowjo*", "gating/*68983/*.fcs", "raw/peacoqc/*.fcs"]
    for path in (path for pattern in patterns for path in public.glob(f"data/{pattern}")):
        [raw] = cytodist.read(path)
        names, spillover = [channel.name for channel in raw.header.channels], raw.header.spillover
        values = raw.events.values[:, [names.index(name) for name in spillover.channels]] @ np.linalg.inv(
            spillover.matrix
        )
        request = {"prepare": {"compensation": spillover.model_dump()}, "summary": {"type": "first_moment"}}
        assert "already_compensated" not in codes(cytodist.distances([raw], **request)), path.name
        done = cytodist.from_array(values, spillover.channels)
        assert "already_compensated" in codes(cytodist.distances([done], **request)), path.name
