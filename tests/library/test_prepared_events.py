"""Prepared events come out as tables and files that other programs read, and AnnData goes in."""

import io
import pickle
import sys
import zipfile

import anndata
import flowio
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cytodist
from cytodist.errors import InputError, LimitError, ReadError
from cytodist.export import events as exported
from cytodist.limits import Limits
from cytodist.results import read_result
from tests.samples import AS_IS
from tests.tubes import raw_events, tube

NAMES = ["../a", "../A", "Zoë\f=1"]


@pytest.fixture
def tubes(rng):
    metadata = [{"dose": 1, "a/b": "x", "sample": True}, {"dose": 2.5, "a/b": [1], "sample": False}, {"sample": True}]
    events = (raw_events(rng, count=1500, debris=0.3)[0] for _ in NAMES)
    return [tube(own, name, **keys) for own, name, keys in zip(events, NAMES, metadata, strict=True)]


@pytest.fixture
def result(tubes, monkeypatch):
    monkeypatch.setattr(exported, "PART_VALUES", 2000)
    return cytodist.preprocess(tubes)


def test_each_row_names_its_event(tubes, result):
    frame = pickle.loads(pickle.dumps(result)).to_pandas()
    assert frame.columns.tolist() == ["sample", "event", "FITC-A", "PE-A", "APC-A"] and len(frame) == sum(result.events)
    for sample, (_, rows) in zip(tubes, frame.groupby("sample", observed=True, sort=False), strict=True):
        assert rows.iloc[:, 2:].to_numpy() == pytest.approx(np.arcsinh(sample.events.values[rows["event"], 3:6] / 150))


def test_parquet(result, tmp_path):
    result.save(tmp_path / "events.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "events.parquet"), result.to_pandas().astype({"sample": object})
    )


def test_h5ad(result, tmp_path):
    result.save(tmp_path / "events.h5ad")
    data, frame = anndata.read_h5ad(tmp_path / "events.h5ad"), result.to_pandas()
    assert np.array_equal(data.X, frame[result.channels]) and data.obs_names.is_unique
    assert data.obs[["sample", "event"]].to_numpy().tolist() == frame[["sample", "event"]].to_numpy().tolist()
    assert data.var["marker"].tolist() == ["CD3", "CD14", "CD15"]
    assert data.obs.iloc[result.rows[0], 2:].to_dict() == {"dose": 2.5, "a_b": "[1]", "sample (2)": False}
    assert data.obs.iloc[-1, 2:4].isna().all()


def test_fcs(result, tmp_path):
    result.save(tmp_path / "events.zip")
    with zipfile.ZipFile(tmp_path / "events.zip") as archive:
        assert archive.namelist() == ["_._a.fcs", "_._A (2).fcs", "Zoë =1.fcs"]
        files = [flowio.FlowData(io.BytesIO(archive.read(name))) for name in archive.namelist()]
    assert files[0].pnn_labels == ["event", *result.channels] and files[0].pns_labels[1:] == result.markers
    assert np.vstack([own.as_array() for own in files]) == pytest.approx(result.to_pandas().iloc[:, 1:].to_numpy())


@pytest.mark.parametrize("name", ["events.parquet", "events.h5ad"])
def test_saved_events_give_the_same_distances(tubes, result, tmp_path, name):
    result.save(tmp_path / name)
    assert cytodist.distances(cytodist.read(tmp_path / name)).matrix == pytest.approx(cytodist.distances(tubes).matrix)


def test_weights_and_awkward_channel_names_survive(tmp_path):
    weighted = cytodist.from_array([[1, 2], [3, 4], [5, 6]], ["sample", "CD4"], name="a", weights=[2, 0, 0.5])
    plain = cytodist.from_array([[1, 1], [2, 2]], ["sample", "CD4"], name="a")
    result = cytodist.preprocess([weighted, plain], prepare=AS_IS | {"channels": ["sample", "CD4"]})
    assert result.to_pandas().to_dict("list") == {
        "sample": ["a", "a", "a (2)", "a (2)"], "event": [0, 2, 0, 1], "sample (2)": [1, 5, 1, 2], "CD4": [2, 6, 1, 2],
        "weight": [2, 0.5, 1, 1],
    }  # fmt: skip
    assert [own.events.weights.tolist() for own in cytodist.from_anndata(result.to_anndata())] == [[2, 0.5], [1, 1]]


def test_mistakes_leave_no_file(result, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"must end in \.parquet"):
        result.save(tmp_path / "events.csv")
    with pytest.raises(InputError, match="does not hold its events"):
        read_result("preparation", result).save(tmp_path / "events.parquet")
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(InputError, match="extra 'anndata'"):
        result.to_anndata()
    assert not list(tmp_path.iterdir())


def annotated(rng, values=None):
    obs = {"sample_id": ["b", "a"] * 50, "weight": [70, 80] * 50, "leiden": ["1", "2", "T", "1"] * 25}
    obs |= {"n_counts": rng.random(100), "FSC-A": rng.normal(5e4, 1e3, 100), "phase": np.full(100, 1j)}
    var = pd.DataFrame({"channel": ["FITC-A", "PE-A"]}, index=["CD4", "CD8"])
    values = rng.normal(2, 1, (100, 2)) if values is None else values
    return anndata.AnnData(values, pd.DataFrame(obs, index=np.arange(100).astype(str)), var)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_is_read(rng, tmp_path, form):
    data = annotated(rng, form(values := rng.normal(2, 1, (100, 2))))
    data.write_h5ad(tmp_path / "cells.h5ad", compression="gzip")
    first, second = samples = cytodist.read(tmp_path / "cells.h5ad")
    assert [(own.name, own.metadata) for own in samples] == [("b", {"weight": 70}), ("a", {"weight": 80})]
    assert [(c.name, c.marker, c.kind) for c in first.header.channels][1:] == [
        ("PE-A", "CD8", "marker"),
        ("FSC-A", None, "scatter"),
    ]
    assert (second.events.values[:, :2] == values[1::2]).all() and second.events.weights is None
    gate = {"type": "label", "column": "leiden", "values": [1]}
    assert cytodist.distances(data, prepare={"gate": gate}).events == [25, 25]


def test_an_h5ad_file_cannot_reach_other_files_or_exceed_the_limits(rng, tmp_path):
    (secret := tmp_path / "secret").write_bytes(bytes(1600))
    annotated(rng).write_h5ad(path := tmp_path / "cells.h5ad")
    whole = path.read_bytes()
    spoilers = {
        "other files": lambda file: file.create_dataset("X", (100, 2), float, external=[(secret, 0, 1600)]),
        "links to data elsewhere": lambda file: file.update(X=h5py.ExternalLink(secret, "X")),
        "not AnnData": lambda file: None,
        "past the limit": lambda file: file.create_dataset("X", (10**10, 100), float, chunks=True),
    }
    for words, spoil in spoilers.items():
        path.write_bytes(whole)
        with h5py.File(path, "a") as file:
            del file["X"]
            spoil(file)
        with pytest.raises((ReadError, LimitError), match=words):
            cytodist.read(path, limits=Limits())
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ReadError, match="damaged"):
        cytodist.read(path)
