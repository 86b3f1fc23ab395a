"""Results as workbooks and as CSV."""

import csv
import zipfile

import numpy as np
import polars as pl
import pytest

import cytodist
from cytodist.errors import InputError
from cytodist.tables import files
from tests.studies import CD69, contrast, raised, two_arms

TEXTS = ["=1+1", "@SUM(A1)", "{=A1}", "http://example.org", "007", 'a,"b"\nc', "é\r=1"]


def rows_in(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_a_contrasts_tables_have_a_row_for_each_sample_with_its_metadata(rng, tmp_path):
    tubes = two_arms(rng, lambda events: raised(events, CD69))
    result = contrast(tubes)
    cytodist.save_tables(result, tmp_path / "all.xlsx", tubes[::-1])
    sheets = pl.read_excel(tmp_path / "all.xlsx", sheet_id=0)
    assert sheets["findings"]["Description"].to_list() == [result.findings[0]["description"]]
    for name in ("samples", "tested_values", "shares", "medians"):
        assert sheets[name].select("Sample", "arm").rows() == [(own.name, own.metadata["arm"]) for own in tubes]
    last = result.populations[-1]
    np.testing.assert_allclose(sheets["shares"][last["name"]], last["shares"])
    np.testing.assert_allclose(
        sheets["medians"]["CD69: All cells"], np.array(result.populations[0]["medians"])[:, CD69]
    )
    cytodist.save_tables(result, tmp_path / "one.csv", tubes, table="tested_values")
    assert [float(row[2]) for row in rows_in(tmp_path / "one.csv")[1:]] == result.findings[0]["values"]


def test_users_text_stays_text(tmp_path):
    tubes = [
        cytodist.from_array([[float(k)]], name=f"={k}", metadata={"=note": text, "Events": 10**17 + k})
        for k, text in enumerate(TEXTS)
    ]
    result = cytodist.distances(tubes)
    cytodist.save_tables(result, tmp_path / "all.xlsx", tubes)
    sheet = pl.read_excel(tmp_path / "all.xlsx", sheet_name="samples")
    assert sheet["=note"].to_list()[:-1] == TEXTS[:-1] and sheet["Events (2)"][1] == "100000000000000001"
    with zipfile.ZipFile(tmp_path / "all.xlsx") as workbook:
        assert not any(part in workbook.read("xl/worksheets/sheet2.xml") for part in (b"<f", b"<hyperlink"))
    cytodist.save_tables(result, tmp_path / "matrix.csv", tubes, table="matrix")
    headings, *rows = rows_in(tmp_path / "matrix.csv")
    assert headings[:4] == ["Sample", "'=note", "Events", "'=0"]
    assert [row[1] for row in rows] == ["'=1+1", "'@SUM(A1)", *TEXTS[2:]]


def test_a_refusal_names_the_way_out_and_keeps_an_earlier_file(tmp_path, monkeypatch):
    result, path = cytodist.distances([[0.0], [3.0]]), tmp_path / "out.xlsx"
    path.write_text("earlier")
    monkeypatch.setattr(files, "MAX_WORKBOOK_CELLS", 5)
    for name, table, message in (("out.xlsx", None, "for CSV"), ("out.xlsx", "x", "'matrix'"), ("o.xls", None, "xlsx")):
        with pytest.raises(InputError, match=message):
            cytodist.save_tables(result, tmp_path / name, table=table)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


def test_samples_with_the_same_name_get_their_own_metadata(tmp_path):
    tubes = [cytodist.from_array([[0.0], [k + 1.0]], name="A1", metadata={"plate": k}) for k in range(3)]
    cytodist.save_tables(cytodist.diversity(tubes), tmp_path / "out.csv", tubes[::-1])
    assert [row[:2] for row in rows_in(tmp_path / "out.csv")[1:]] == [["A1", "0"], ["A1 (2)", "1"], ["A1 (3)", "2"]]


def test_a_text_that_is_too_long_for_excel_is_refused(tmp_path):
    tubes = [cytodist.from_array([[0.0], [1.0]], metadata={"note": "x" * 40_000})]
    with pytest.raises(InputError, match="Use CSV"):
        cytodist.save_tables(cytodist.diversity(tubes), tmp_path / "out.xlsx", tubes)
