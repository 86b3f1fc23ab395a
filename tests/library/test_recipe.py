"""The automatic recipe follows the instrument, and nothing else: no wild event, order of rows or file format."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cytodist
from cytodist import from_array
from cytodist.errors import PreparationError
from cytodist.io.fcs_writer import fcs_bytes
from tests.samples import AS_IS, as_csv, codes, cohort, means, raw_fcs, read_bytes

EVENTS, DYES, METALS = 1500, ["FITC-A", "PE-A", "APC-A"], ["Nd142Di", "Er170Di", "Yb176Di"]


def stained(rng, noise, bright, share=0.35):
    positive = rng.random((EVENTS, 3)) < share
    return rng.normal(0, noise, (EVENTS, 3)) + positive * rng.lognormal(np.log(bright), 0.5, (EVENTS, 3))


INSTRUMENTS = {  # How to make a tube, its channels, its $CYT, and the right cofactor.
    "conventional": (lambda rng: stained(rng, 50, 8000), DYES, "LSRII", 150),
    "unstained": (lambda rng: stained(rng, 50, 700, 0.05), DYES, "LSRII", 150),
    "narrow": (lambda rng: stained(rng, 0.5, 100), DYES, "MACSQuant", 1),
    "spectral": (lambda rng: stained(rng, 1200, 2e5), DYES, "Aurora", 6000),
    "32 bits": (lambda rng: stained(rng, 2.5e5, 5e7), DYES, "ZE5", 500_000),
    "log amplifier": (lambda rng: np.clip(np.abs(stained(rng, 4, 300)), 1, 9999), DYES, "FACSCanto", 1),
    "mass": (lambda rng: np.maximum(stained(rng, 1, 150), 0), METALS, "DVSSCIENCES-CYTOF", 5),
    "mass, by marker": (lambda rng: np.maximum(stained(rng, 1, 150), 0), ["CD3", "CD4", "CD8"], "Helios", 5),
    "arcsinh": (lambda rng: np.arcsinh(stained(rng, 50, 8000) / 150), DYES, "LSRII", None),
    "display": (lambda rng: 900 + 500 * np.arcsinh(stained(rng, 50, 8000) / 150), DYES, "LSRII", None),
}


def recipe(samples):
    found = cytodist.distances(samples, summary={"type": "first_moment"}, threads=1)
    return found.channels, found.spec["prepare"]["transform"]


@pytest.mark.parametrize("instrument", INSTRUMENTS)
@given(seed=st.integers(0, 2**32), wild=st.lists(st.sampled_from([1e30, -1e30, 3e9, 7e5, -5e4, 0.5, 40]), max_size=5))
@settings(max_examples=8)
def test_wild_events_row_order_and_format_leave_the_recipe_alone(tmp_path_factory, instrument, seed, wild):
    (make, names, cytometer, cofactor), rng = INSTRUMENTS[instrument], np.random.default_rng(seed)
    tubes, folder = [make(rng) for _ in range(3)], tmp_path_factory.mktemp("tubes")
    spoilt = [tube.copy() for tube in tubes]
    spoilt[0][rng.choice(EVENTS, len(wild), replace=False), rng.integers(3, size=len(wild))] = wild
    right = names, {"type": "arcsinh", "cofactor": cofactor} if cofactor else "none"
    for arrays in (tubes, spoilt, [tube[np.argsort(tube[:, 0])] for tube in spoilt]):
        files = [read_bytes(folder, fcs_bytes(a, dict.fromkeys(names, ""), {"$CYT": cytometer}))[0] for a in arrays]
        assert recipe(files) == recipe([read_bytes(folder, as_csv(file))[0] for file in files]) == right


@given(seed=st.integers(0, 2**32), events=st.integers(1, 3000), dtype=st.sampled_from([np.float32, np.float64]))
@settings(max_examples=30)
def test_a_profile_holds_the_quantiles_of_all_finite_events(seed, events, dtype):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=events) * 10 ** rng.uniform(-2, 6, events)).astype(dtype)
    profile = from_array(rng.permutation(np.r_[values, [np.nan, np.inf]].astype(dtype))).header.channels[0].profile
    ordered = np.sort(values)
    for found, exact in (
        (profile.p25, ordered[events // 4]),
        (profile.p02, ordered[max(events // 50, 1 if events >= 10 else 0)]),
    ):
        assert 8 / 9 <= found / exact <= 1 + 1e-6 or abs(exact) < 1e-6
    assert (profile.lowest, profile.highest, profile.share_at_highest) == (ordered[0], ordered[-1], 1 / events)
    assert profile.low <= profile.p02 <= profile.p25 <= profile.p99 <= profile.high


@pytest.mark.parametrize("summary", [{"type": "kmeans", "bins": 16}, {"type": "equal_bins"}], ids=str)
@pytest.mark.parametrize("scale", [1, 5000])
def test_an_impossible_event_is_dropped_even_without_a_transform(summary, scale):
    arrays = [scale * values for values in cohort(0, 3, 800, 3)]
    spoilt = [np.vstack([arrays[0], [1e30, 0, 0]]), *arrays[1:]]
    clean, found = (cytodist.distances(each, prepare=AS_IS, summary=summary) for each in (arrays, spoilt))
    assert found.matrix == pytest.approx(clean.matrix) and found.events == clean.events
    assert codes(found) - codes(clean) == {"impossible_events"}
    assert means([from_array(spoilt[0])], impossible="keep", **AS_IS)[0, 0] > 1e26
    assert cytodist.emd(arrays[0], spoilt[0]) == pytest.approx(1e30 / 801)


def test_a_rare_bright_population_is_possible(rng):
    events = stained(rng, 50, 1, 0)
    events[:3, 0] = 250_000
    assert cytodist.distances([events, stained(rng, 50, 8000)]).events == [EVENTS, EVENTS]


def test_a_rare_population_keeps_a_narrow_range_linear(rng):
    tubes = [rng.lognormal(0, 0.5, (50_000, 3)) - 0.6 for _ in range(2)]
    tubes[0][:40, 0], tubes[1][:5, 0] = rng.lognormal(6, 0.3, 40), rng.lognormal(6, 0.3, 5)
    found = cytodist.distances(
        [from_array(np.c_[rng.normal(400, 80, 50_000), tube], ["FSC-A", *DYES]) for tube in tubes],
        summary={"type": "first_moment"},
    )
    assert found.events == [50_000] * 2 and found.spec["prepare"]["transform"]["cofactor"] < 1


@pytest.mark.parametrize("wild", [20, 100, 500, 1e6])
def test_wild_events_never_get_transformed_values_a_second_transform(rng, wild):
    def tubes(count):
        spoilt = np.arcsinh(np.vstack([stained(rng, 50, 8000) for _ in range(4)]) / 150)
        spoilt[:count, 0] = wild
        return [from_array(values, DYES) for values in (spoilt, INSTRUMENTS["arcsinh"][0](rng))]

    assert recipe(tubes(19))[1] == "none"
    if wild <= 128:
        assert recipe(tubes(50))[1] == "none"
    else:
        with pytest.raises(PreparationError, match="Nearly all are below 16, but some reach"):
            recipe(tubes(50))


@given(
    seed=st.integers(0, 2**32),
    noise=st.sampled_from([0.05, 0.5, 4, 50]),
    bright=st.sampled_from([2, 12, 60, 700, 8000]),
    offset=st.sampled_from([0, 1, 3]),
    cytometer=st.sampled_from(["Helios", "FACSCalibur"]),
)
@settings(max_examples=40)
def test_neither_the_instrument_nor_a_matrix_decides_a_borderline_file(
    tmp_path_factory, seed, noise, bright, offset, cytometer
):
    folder, values = tmp_path_factory.mktemp("tubes"), stained(np.random.default_rng(seed), noise, bright)
    keywords = {"$CYT": cytometer, "SPILL": "3,FITC-A,PE-A,APC-A,1,0.01,0,0,1,0,0,0,1"}
    [file] = read_bytes(folder, fcs_bytes(values + offset * noise, dict.fromkeys(DYES, ""), keywords))

    def outcome(sample):
        try:
            return recipe([sample])
        except PreparationError:
            return "refused"

    assert outcome(file) == outcome(read_bytes(folder, as_csv(file))[0])


@pytest.mark.parametrize("bright", [3, 30, 300])
@pytest.mark.parametrize(("decades", "floor"), [(4, 1), (4, 0.1), (5, 1)])
def test_a_log_amplifier_is_told_from_its_values(tmp_path, rng, decades, floor, bright):
    levels = np.log10(np.abs(stained(rng, 1.5, 10 * bright)).clip(1)) * 1024 / decades
    stored = {"$DATATYPE": "I"} | {
        f"$P{n}{k}": v for n in (1, 2, 3) for k, v in (("B", 16), ("E", f"{decades},{floor}"))
    }
    [file] = read_bytes(tmp_path, raw_fcs(levels.clip(0, 1023).astype("<u2").tobytes(), DYES, EVENTS, stored))
    right = {"type": "arcsinh", "cofactor": floor}
    assert recipe([file])[1] == recipe(read_bytes(tmp_path, as_csv(file)))[1] == right


@given(seed=st.integers(0, 2**32), share=st.sampled_from([0.005, 0.02, 0.1, 1]))
@settings(max_examples=20)
def test_the_copy_of_a_sparse_channel_is_found_in_any_order_of_rows(seed, share):
    rng = np.random.default_rng(seed)
    counts = rng.lognormal(3, 1, (20_000, 2)) * (rng.random((20_000, 2)) < share)
    values = np.column_stack([counts, np.arcsinh(counts[:, 0] / 5)])
    for rows in (values, values[np.argsort(values[:, 0])], values[np.argsort(values[:, 1])]):
        kinds = [channel.kind for channel in from_array(rows, ["CD3", "CD4", "CD3_asinh"]).header.channels]
        assert kinds == ["marker", "marker", "twin"]


def test_one_wild_event_does_not_hide_a_copy(rng):
    values = stained(rng, 50, 8000)
    values[:, 2] = np.arcsinh(values[:, 0] / 150)
    values[7, 0] = 1e30
    assert [channel.kind for channel in from_array(values, ["CD3", "CD4", "CD3_scaled"]).header.channels][2] == "twin"


def test_a_gated_subset_of_log_amplified_events_keeps_its_transform(tmp_path, rng):
    levels = rng.uniform(300, 900, (EVENTS, 3)).astype("<u2")
    stored = {"$DATATYPE": "I"} | {f"$P{n}{k}": v for n in (1, 2, 3) for k, v in (("B", 16), ("E", "4,1"))}
    [file], [few] = (read_bytes(tmp_path, raw_fcs(levels[:n].tobytes(), DYES, n, stored)) for n in (EVENTS, 30))
    for sample in (file, few, *read_bytes(tmp_path, as_csv(file))):
        assert recipe([sample])[1] == {"type": "arcsinh", "cofactor": 1}


def test_no_small_or_unstained_tube_changes_the_scale_of_a_transformed_job(tmp_path, rng):
    tubes = [from_array(INSTRUMENTS["arcsinh"][0](rng), DYES) for _ in range(2)]
    tiny = INSTRUMENTS["arcsinh"][0](rng)[:15]
    tiny[0, 0] = 500
    assert recipe([*tubes, from_array(tiny, DYES)])[1] == "none"
    for linear in (stained(rng, 50, 1000)[:40], rng.normal(0, 50, (EVENTS, 3))):
        with pytest.raises(PreparationError, match="different scales"):
            recipe([*tubes, from_array(linear, DYES)])
    keywords, values = {"SPILL": "3,FITC-A,PE-A,APC-A,1,0.2,0,0,1,0,0,0,1"}, INSTRUMENTS["arcsinh"][0](rng)
    files = [read_bytes(tmp_path, fcs_bytes(values[:n], dict.fromkeys(DYES, ""), keywords))[0] for n in (EVENTS, 40)]
    assert means(files)[1] == pytest.approx(values[:40].mean(axis=0))


@pytest.mark.parametrize(("noise", "autofluorescence"), [(50, 100), (100, 300), (5, 0)])
def test_an_unstained_control_follows_its_job_and_its_reference(rng, noise, autofluorescence):
    values = [stained(rng, 2 * noise, 8000), stained(rng, 2 * noise, 8000), stained(rng, noise, 1, 0)]
    tubes = [from_array(tube + autofluorescence, DYES) for tube in values]
    assert recipe(tubes)[1] == {"type": "arcsinh", "cofactor": 150}
    assert cytodist.neighbors(tubes[2:], cytodist.build_reference(tubes[:2])).queries[0]["unlike_any"]


def test_an_unstained_mass_tube_is_told_from_a_transformed_one_by_its_dna(rng):
    def tube(values, dna):
        return from_array(np.c_[values, dna], [*METALS, "Ir191Di"])

    counts, dna = INSTRUMENTS["mass"][0](rng), rng.normal(600, 50, EVENTS)
    assert recipe([tube(counts, dna), tube(np.maximum(stained(rng, 1, 1, 0), 0), dna)])[1]["cofactor"] == 5
    with pytest.raises(PreparationError, match="different scales"):
        recipe([tube(counts, dna), tube(np.arcsinh(counts / 5), np.arcsinh(dna / 5))])


def test_dozens_of_absurd_values_are_all_dropped(rng):
    spoilt = stained(rng, 0.5, 100)
    spoilt[:40, 0] = 1e30
    found = cytodist.distances([from_array(tube, DYES) for tube in (spoilt, stained(rng, 0.5, 100))])
    assert found.events == [EVENTS - 40, EVENTS] and found.spec["prepare"]["transform"]["cofactor"] == 1


def test_dim_markers_beside_linear_scatter_are_linear_or_in_doubt(rng):
    def with_scatter(values):
        return from_array(np.c_[rng.normal(9e4, 2e4, EVENTS), values], ["FSC-A", *DYES])

    dim, unstained = with_scatter(stained(rng, 40, 700) + 100), with_scatter(rng.normal(150, 60, (EVENTS, 3)))
    assert recipe([dim])[1] == recipe([dim, unstained])[1] == {"type": "arcsinh", "cofactor": 150}
    with pytest.raises(PreparationError, match="could be linear intensities or transformed"):
        recipe([with_scatter(INSTRUMENTS["display"][0](rng))])


def test_a_matrix_is_applied_to_whole_counts_and_when_the_check_is_off(rng):
    matrix = np.eye(3) + 0.2 * np.eye(3, k=1)
    asked = AS_IS | {"compensation": {"channels": DYES, "matrix": matrix.tolist()}}
    dyes = stained(rng, 40, 10_000)
    for values, extra in ((np.abs(dyes).round(), {}), (dyes, {"check_compensation": False})):
        found = means([from_array(values, DYES)], **asked, **extra)[0]
        assert found == pytest.approx(values.mean(axis=0) @ np.linalg.inv(matrix))


def test_an_unstained_tube_of_a_narrow_range_follows_its_job_and_its_reference(rng):
    tubes = [
        from_array(values, DYES) for values in (stained(rng, 0.5, 100), stained(rng, 0.5, 90), stained(rng, 0.5, 1, 0))
    ]
    assert recipe(tubes)[1]["cofactor"] == 1
    assert cytodist.neighbors(tubes[2:], cytodist.build_reference(tubes[:2])).queries[0]["unlike_any"]


@pytest.mark.parametrize("source", ["file", "request"])
@given(seed=st.integers(0, 2**32), error=st.sampled_from([0.8, 1, 1.25]), share=st.sampled_from([0.1, 0.5, 0.8]))
@settings(max_examples=15)
def test_a_matrix_is_applied_to_raw_events_and_not_to_compensated_ones(tmp_path_factory, source, seed, error, share):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("tubes")
    dyes, spill = stained(rng, 40, 10_000, share), rng.uniform(0.03, 0.25, (3, 3)) * (1 - np.eye(3))
    matrix = np.eye(3) + error * spill
    keywords = {"SPILL": ",".join(map(str, [3, *DYES, *matrix.ravel()]))} if source == "file" else {}
    asked = {} if source == "file" else {"compensation": {"channels": DYES, "matrix": matrix.tolist()}}
    raw = dyes @ (np.eye(3) + spill)
    files = [read_bytes(folder, fcs_bytes(a, dict.fromkeys(DYES, ""), keywords))[0] for a in (raw, dyes)]
    right = [raw.mean(axis=0) @ np.linalg.inv(matrix), dyes.mean(axis=0)]
    assert means(files, **AS_IS, **asked) == pytest.approx(np.array(right), rel=1e-5)


def test_a_library_of_format_1_refuses_a_query_that_it_would_have_compensated_twice(rng):
    asked = {"compensation": {"channels": DYES, "matrix": (np.eye(3) + 0.2 * np.eye(3, k=1)).tolist()}}
    tubes = [from_array(stained(rng, 40, 10_000), DYES) for _ in range(3)]
    library = cytodist.build_reference(tubes, prepare=asked)
    assert cytodist.neighbors(tubes[:1], library).queries[0]["neighbors"][0]["distance"] == 0
    library.summarised[0].levels = None
    with pytest.raises(PreparationError, match="Build the reference anew"):
        cytodist.neighbors(tubes[:1], library)
