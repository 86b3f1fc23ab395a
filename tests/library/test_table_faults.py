"""Text, quotes, dates, concatenated files, stray cells, and tables that take several batches."""

import io
import json
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import cytodist
from cytodist.errors import LimitError, ReadError
from cytodist.io import delimited, grid, json_sample
from cytodist.io.sheet import read_sheet
from cytodist.io.spillover import read_spillover
from cytodist.limits import DEFAULT_LIMITS, Limits
from tests.library.test_tables import CLEAN, SAVED, sheet, workbook
from tests.samples import floats, raw_fcs, read_bytes

DATA = Path(__file__).parents[1] / "data"
STRAY_CELLS = [("far.xlsx", "XFD1048576"), ("low.xlsx", "Z1048576")]
GAMMA = "IFN\N{GREEK SMALL LETTER GAMMA}"


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(grid, "BATCH_CELLS", 50)
    monkeypatch.setattr(json_sample, "BATCH_BYTES", 40)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)


@pytest.mark.parametrize(
    ("label", "encoding"),
    [(GAMMA, "utf-8"), (GAMMA, "utf-8-sig"), (GAMMA, "utf-16"), ("TCRß 5 µl €", "cp1252"), ("é", "utf-8")],
)
def test_text_is_read_as_written(tmp_path, label, encoding):
    assert sheet(tmp_path, f"name,stain\na,{label}\n".encode(encoding))[0].metadata == {"stain": label}
    assert read_bytes(tmp_path, f"{label}\n1\n".encode(encoding))[0].header.channels[0].name == label
    fcs = raw_fcs(floats([[1]]), ["PE-A"], 1, text=b"$P1S/" + label.encode(encoding.replace("16", "8")) + b"/")
    assert read_bytes(tmp_path, fcs)[0].header.channels[0].marker == label


def test_a_table_joined_from_files_of_two_encodings_is_read_as_written(tmp_path):
    rows = sheet(tmp_path, f"name,{GAMMA}\na,5 µl\n".encode() + "b,5 µl €\n".encode("cp1252"))
    assert [row.metadata for row in rows] == [{GAMMA: "5 µl"}, {GAMMA: "5 µl €"}]


def test_a_label_is_one_label_however_its_accent_is_written(tmp_path):
    samples = read_bytes(tmp_path, "type,CD3\nna\u00efve,1\nnai\u0308ve,2\nmemory,3\n")
    for spelling in ("na\u00efve", "nai\u0308ve"):
        gate = {"type": "label", "column": "type", "values": [spelling]}
        assert cytodist.diversity(samples, prepare={"gate": gate}).events == [2]


def test_a_no_break_space_does_not_make_another_sample(tmp_path):
    samples = read_bytes(tmp_path, "sample,CD3\ntube 1,1\ntube\u00a01,2\ntube 2,3\n")
    assert [(sample.name, sample.header.events) for sample in samples] == [("tube 1", 2), ("tube 2", 1)]


def test_a_quote_mark_inside_a_cell_is_kept(tmp_path):
    rows = sheet(tmp_path, 'name,tube\na,5" tube\nb,"two\nlines, ""quoted"""\nc,7" tube\nd, "x,y" \n')
    assert [(row.line, row.metadata["tube"]) for row in rows] == [
        (2, '5" tube'),
        (3, 'two\nlines, "quoted"'),
        (5, '7" tube'),
        (6, "x,y"),
    ]
    [sample] = read_bytes(tmp_path, 'CD3,tube\n1,5" tube\n2,plate\n')
    assert sample.header.labels == {"tube": ['5" tube', "plate"]}
    with pytest.raises(ReadError, match="Line 3 has an unclosed quote"):
        sheet(tmp_path, 'name,tube\na,x\nb,"5 tube\nc,y\n')


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("batch", ["2024-03-01", "1 Mar 2024", "March 1, 2024", "01.03.2024", "2024/3/1", "45352"], ["2024-03-01"] * 6),
        ("RunDate", ["45352", "20240301", "45352.5"], ["2024-03-01", "2024-03-01", "2024-03-01 12:00:00"]),
        ("batch", ["3/1/2024", "03/14/24", "unknown"], ["2024-03-01", "2024-03-14", "unknown"]),
        ("batch", ["1/3/2024 0:00", "14/03/2024 2:30 PM"], ["2024-03-01", "2024-03-14 14:30:00"]),
        ("cells", ["45352", "45353"], [45352, 45353]),
        ("Events acquired", ["50000", "20000"], [50000, 20000]),
        ("acquired", ["45352"], ["2024-03-01"]),
        ("notes", ["3/4/2024", "clotted"], ["3/4/2024", "clotted"]),
        ("protocol", ["1.2.10", "1.2.11"], ["1.2.10", "1.2.11"]),
    ],
)
def test_a_date_has_one_spelling(tmp_path, heading, cells, expected):
    text = f"name\t{heading}\n" + "".join(f"s{k}\t{cell}\n" for k, cell in enumerate(cells))
    assert [row.metadata[heading] for row in sheet(tmp_path, text)] == expected


def test_an_accent_is_the_same_however_it_is_composed(tmp_path):
    rows = sheet(tmp_path, "name,group\na,trait\u00e9\nb,traite\u0301\n")
    assert [row.metadata["group"] for row in rows] == ["trait\u00e9"] * 2


def test_a_workbook_date_equals_a_typed_one(tmp_path):
    with xlsxwriter.Workbook(data := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as book:
        page = book.add_worksheet()
        for k, row in enumerate([["name", "batch"], ["a", date(2024, 3, 1)], ["b", "2024-03-01"], ["c", 45352]]):
            page.write_row(k, 0, row)
    assert [row.metadata["batch"] for row in sheet(tmp_path, data.getvalue())] == ["2024-03-01"] * 3


@pytest.mark.parametrize("cells", [("01/02/2024", "03/02/2024"), ("13/02/2024", "02/14/2024")])
def test_the_order_of_day_and_month_is_never_guessed(tmp_path, cells):
    with pytest.raises(ReadError, match=f"Line 2 has '{cells[0]}' in column 'batch'.*year-month-day"):
        sheet(tmp_path, "name,batch\na,{}\nb,{}\n".format(*cells))


def test_a_concatenated_omiq_export_is_one_sample_for_each_file():
    path = DATA / "omiq_concatenated/concat.csv"
    expected = dict(pl.read_csv(path)["OmiqFileIndex"].value_counts().rows())
    assert {sample.name: sample.header.events for sample in cytodist.read(path)} == expected
    assert sorted(expected) == ["a.fcs", "b.fcs"]


@pytest.mark.parametrize("heading", ["FileName", "file_name", "File", "Sample Name", "orig.ident", "source_file"])
def test_a_column_of_file_names_splits_a_table_if_it_has_several(tmp_path, heading):
    samples = read_bytes(tmp_path, f"CD3,FileNo,{heading}\n1,1,a\n2,2,b\n3,1,a\n")
    assert [(s.name, s.events.values[:, 0].tolist()) for s in samples] == [("a", [1, 3]), ("b", [2])]
    [single] = read_bytes(tmp_path, f"CD3,{heading}\n1,a\n3,a\n")
    assert (single.name, single.header.labels) == ("file", {heading: ["a"]})


@pytest.mark.parametrize(("name", "cell"), STRAY_CELLS)
def test_a_stray_cell_far_from_the_table_is_named(name, cell):
    path = DATA / "workbook_stray_cell" / name
    for read in (cytodist.read, lambda path: read_sheet(path, None, DEFAULT_LIMITS)):
        with pytest.raises(ReadError, match=f"as far as {cell}"):
            read(path)


def test_a_note_beside_the_last_rows_is_not_an_event(tmp_path):
    [sample] = read_bytes(tmp_path, workbook([["A", "B"], *[[1, 2]] * 9, [], ["", "", "", "checked"]]))
    assert sample.events.values.tolist() == [[1, 2]] * 9


@pytest.mark.parametrize("rows", range(95, 108))
def test_batches_do_not_show_in_the_samples(tmp_path, small_batches, rows):
    lines = [f'00{k % 3};{k}{",5" if k > 60 else ""};{k * k};"T\ncell"\n' for k in range(rows)]
    samples = read_bytes(tmp_path, "id;CD3;CD4;type\n" + "".join(lines) + "\nTotal;1;2\nExported today\n")
    assert [sample.name for sample in samples] == ["000", "001", "002"]
    for first, sample in enumerate(samples):
        assert sample.events.values.tolist() == [[k + 0.5 if k > 60 else k, k * k] for k in range(first, rows, 3)]
        assert sample.header.labels == {"type": ["T\ncell"]}


def test_every_format_reads_the_same_in_batches(tmp_path, small_batches, rng):
    frame = pl.DataFrame(rng.integers(0, 9999, (500, 3)) / 8, ["A", "B", "C"])
    frame.write_parquet(parquet := io.BytesIO())
    as_json = json.dumps({"events": frame.rows(), "channels": frame.columns}, indent=1)
    for data in (frame.write_csv(), parquet.getvalue(), workbook([frame.columns, *frame.rows()]), as_json):
        assert np.array_equal(read_bytes(tmp_path, data)[0].events.values, frame.to_numpy())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A,B\n" + "1,2\n" * 300 + "3,oops\n4,5\n", "Line 302 has 'oops'"),
        ('{"channels": ["A"], "events": [' + "[1]," * 300 + '["x"]]}', r"events\.300\.0"),
        ('{"channels": ["A"], "events": [' + "[1]," * 300 + "[1, 2]]}", "all of one length"),
        ('{"channels": ["A"], "events": [' + "[1]," * 300, "cut short"),
        ('{"channels": ["A"], "events": []}', "no events"),
        ('{"channels": ["A"], "events": [[NaN]]}', "finite"),
    ],
    ids=range(6),
)
def test_a_fault_in_a_late_batch_is_named(tmp_path, small_batches, text, cause):
    with pytest.raises(ReadError, match=cause):
        read_bytes(tmp_path, text)


@pytest.mark.parametrize("form", ["clean", "xlsx", "Parquet", "JSON"])
def test_the_memory_limit_holds_for_every_format(tmp_path, form):
    with pytest.raises(LimitError, match="MAX_MEMORY_BYTES"):
        read_bytes(tmp_path, SAVED[form], limits=Limits(max_memory_bytes=100))


def test_a_table_in_a_request_is_small_and_is_only_ever_text():
    with pytest.raises(LimitError, match="2,000 lines"):
        read_spillover(CLEAN.encode() + b"\n" * 2000)
    with pytest.raises(ReadError):
        read_spillover(workbook([["A", "B"], [1, 0], [0, 1]]))
    assert read_spillover(b"PAR1,B\n1,0\n0,1\n").channels == ["PAR1", "B"]
