import gzip
import io
import json
import re
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from cytodist.errors import InputError, ReadError
from cytodist.io.sheet import read_sheet
from cytodist.io.sheet_matching import KnownSample, NameIndex, match_rows
from cytodist.io.spillover import read_spillover
from cytodist.limits import DEFAULT_LIMITS
from tests.samples import read_bytes

NAMES, ROWS = ["CD3", "TCRß"], [[1234.5, -0.25], [2.125, 30.0], [0.1 + 0.2, 1e-5]]
CLEAN = "CD3,TCRß\n" + "".join(f"{a},{b}\n" for a, b in ROWS)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def workbook(*sheets):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for k, row in enumerate(rows):
                sheet.write_row(k, 0, row)
    return data.getvalue()


def parquet():
    pl.DataFrame(ROWS, NAMES, orient="row").write_parquet(data := io.BytesIO())
    return data.getvalue()


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "semicolons and decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234,5", "1.234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "negatives in brackets": CLEAN.replace("-0.25", "(0.25)"),
    "a trailing minus": EUROPEAN.replace("-0,25", "0,25-"),
    "full-width digits": CLEAN.replace("30.0", "\uff13\uff10\uff0e\uff10"),
    "Excel's hint": "sep=;\r\n" + EUROPEAN,
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": EUROPEAN.encode("cp1252"),
    "blank rows and padding": "\n" + CLEAN.replace("\n", " \n,\n\n").replace(",-", ", -"),
    "a title": "Exported 2024-03-01\nOperator,Ann\n\n" + CLEAN,
    "a title with empty cells": "Tube 7;\n;\n" + EUROPEAN,
    "a trailing delimiter": CLEAN.replace("\n", ",\n"),
    "a footer": CLEAN + "Total,29.75\n\nExported by FlowJo\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "xlsx": workbook([["Tube 7"], [], NAMES, *ROWS], [["a note"]]),
    "Parquet": parquet(),
    "JSON": json.dumps({"channels": NAMES, "events": ROWS}),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_reads_the_same(tmp_path, form):
    [sample] = read_bytes(tmp_path, SAVED[form])
    assert [channel.name for channel in sample.header.channels] == NAMES
    assert sample.events.values == pytest.approx(np.array(ROWS), rel=1e-15)


@pytest.mark.parametrize(
    "text",
    [
        '"","CD3","CD4"\n"7",1.5,2\n"9",3,4\n',
        '"CD3" "CD4"\n"1" 1.5 2\n"2" 3 4\n',
        "Unnamed: 0,CD3,CD4\n0,1.5,2\n1,3,4\n",
        "Event #,CD3,CD4,population,cluster\n1,1.5,2,T,4\n2,3,4,B,5\n",
        "id,Time,FSC-A,CD3,CD4\n11,0,5,1.5,2\n12,1,6,3,4\n",
        "n,CD3,CD4\n" + "".join(f"{k},0.5,{k * k}\n" for k in range(30)),
    ],
)
def test_row_numbers_ids_and_labels_are_never_markers(tmp_path, text):
    [sample] = read_bytes(tmp_path, text)
    assert [channel.name for channel in sample.header.channels if channel.kind == "marker"] == ["CD3", "CD4"]


def test_headings_with_markers(tmp_path):
    [sample] = read_bytes(tmp_path, "Comp-PE-A :: Perforin,CD19|Nd142\n1,2\n")
    assert [(c.name, c.marker) for c in sample.header.channels] == [("Comp-PE-A", "Perforin"), ("Nd142", "CD19")]


def test_long_and_compact_layouts(tmp_path):
    samples = read_bytes(tmp_path, "id,CD3,wt\nb,0,1\na,1,2\nb,1,3\n")
    assert [(s.name, s.events.weights.tolist(), s.header.channels[0].mean) for s in samples] == [
        ("b", [1, 3], pytest.approx(0.75)),
        ("a", [2], 1),
    ]
    named = read_bytes(tmp_path, "tube,CD3,n\nb,0,1\na,1,2\n", sample_column="tube", weight_column="n")
    assert [(s.name, s.events.weights.tolist()) for s in named] == [("b", [1]), ("a", [2])]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('A,B\n"1,234",2\n5,6\n', "Line 2 has '1,234'.*decimals or thousands"),
        ("A;B\n1.234;2\n5;6\n", "Line 2 has '1.234'.*decimals or thousands"),
        ("A,B\n1,2\n\n3,#DIV/0!\n5,6\n", "Line 4 has '#DIV/0!' in column 'B'"),
        ("A,B\n1,2\n3,4,5\n6,7\n", "Line 3 has more cells"),
        ("1,2\n3,4\n", "no row of column names"),
        ("A,B\n", "no events"),
        ("A,wt\n1,-1\n", "weight of line 2"),
        ("A,wt\n1,0\n", "Every weight"),
        ("id,A\na,1\n,2\na,3\n", "Line 3 has nothing in the sample column"),
        ("A\n1e200\n", "past the limit"),
        ("name,group\nx,y\n", "no column of numbers"),
        ('{"channels": ["A"], "events": [[1], [2, 3]]}', "all of one length"),
        ('{"channels": ["A"], "events": [[1]], "colour": 1}', "colour: No such field"),
        (workbook([NAMES, *ROWS], [NAMES, *ROWS]), "several sheets"),
        (parquet()[:-20], "damaged"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(ReadError, match=cause):
        read_bytes(tmp_path, text)


NUMBERS = {"1": 1, "2.5": 2.5, "-3": -3, " 4 ": 4, "5e-1": 0.5, '"6"': 6, "": np.nan, "NA": np.nan}
OTHER_CELLS = ["1,5", "-", " ", "inf", "id", "wt", "CD3", '"', '"a\nb"', "é", "Total", "1e999", "::", "\x0c"]


@given(
    rows=st.lists(st.lists(st.sampled_from(list(NUMBERS)), min_size=2, max_size=2), min_size=1, max_size=6),
    delimiter=st.sampled_from(",\t|"),
    slip=st.none() | st.sampled_from(["-", "CD3", "é", "::", "1.2.3", "12abc"]),
)
@settings(max_examples=200)
def test_a_table_gives_exactly_its_numbers_or_names_the_slip(tmp_path_factory, rows, delimiter, slip):
    rows = [["1", "1"], *rows, ["2.5", slip or "1"], ["1", "1"]]
    lines = [["FSC-A", "CD4", "CD8"], *([str(100 * number), *row] for number, row in enumerate(rows, 1))]
    text = "\n".join(map(delimiter.join, lines))
    if slip:
        with pytest.raises(ReadError, match=f"Line {len(lines) - 1} has '{slip}' in column 'CD8'"):
            read_bytes(tmp_path_factory.getbasetemp(), text)
        return
    [sample] = read_bytes(tmp_path_factory.getbasetemp(), text)
    right = [[100 * number, *map(NUMBERS.get, row)] for number, row in enumerate(rows, 1)]
    assert [channel.name for channel in sample.header.channels] == lines[0]
    assert np.array_equal(sample.events.values, right, equal_nan=True)


@given(st.lists(st.lists(st.sampled_from([*NUMBERS, *OTHER_CELLS]), max_size=4), max_size=5), st.sampled_from(",;\t "))
@settings(max_examples=800)
def test_any_text_is_refused_or_gives_only_what_it_holds(tmp_path_factory, rows, delimiter):
    folder, text = tmp_path_factory.getbasetemp(), "\n".join(map(delimiter.join, rows))
    written = {float(number.replace(",", ".")) for number in re.findall(r"-?\d+[.,]?\d*(?:e-?\d+)?|inf", text)}
    written |= {float(number) for number in re.findall(r"-?\d+(?:\.\d+)?(?:e-?\d+)?", text)}
    with suppress(InputError):
        samples = read_bytes(folder, text)
        values = np.concatenate([sample.events.values for sample in samples])
        assert 0 < len(values) < len(text.splitlines()) and set(values[~np.isnan(values)]) <= written
    with suppress(InputError):
        assert all(part in text for row in sheet(folder, text) for key in row.keys for part in key.split())
    with suppress(InputError):
        assert np.diag(read_spillover(text.encode()).matrix) == pytest.approx(1)


def sheet(folder, data):
    (folder / "sheet").write_bytes(data.encode() if isinstance(data, str) else data)
    return read_sheet(folder / "sheet", None, DEFAULT_LIMITS)


def test_a_sheet_keeps_codes_as_text_and_numbers_as_numbers(tmp_path):
    cells = [
        ["file", "donor", "dose", "visit", "age"],
        ["a.fcs", "007", 0.5, "1.1", 31],
        ["b.fcs", "012", "", "1.10", "?"],
    ]
    for data in (workbook(cells), "Study 12\n\n" + "\n".join(",".join(map(str, row)) for row in cells)):
        assert [row.metadata for row in sheet(tmp_path, data)] == [
            {"donor": "007", "dose": 0.5, "visit": "1.1", "age": 31},
            {"donor": "012", "visit": "1.10", "age": "?"},
        ]


def test_sheet_rows_match_one_sample_or_are_reported(tmp_path):
    known = NameIndex(
        [KnownSample("1", "x", ["a"]), KnownSample("2", "y", ["twice"]), KnownSample("3", "z", ["twice"])]
    )
    rows = sheet(tmp_path, "file;g\nC:\\runs\\A.FCS;1\ntwice;2\nnone;3\n")
    matched, unmatched = match_rows(rows, known.find)
    assert matched == {"1": {"g": 1}}
    assert [(row.line, row.key) for row in unmatched] == [(3, "twice"), (4, "none")]
    with pytest.raises(ReadError, match="Lines 2 and 3"):
        match_rows(sheet(tmp_path, "name,g\na,1\na,2\n"), known.find)


@pytest.mark.parametrize("text", ["A,B\n1,0.1\n0,1\n", "# A,B\n100,10\n0,100\n", ";A;B\nB;0;1\nA;1;0,1\n"])
def test_spillover_tables(text):
    assert dict(read_spillover(text.encode())) == {"channels": ["A", "B"], "matrix": [[1, 0.1], [0, 1]]}


def test_a_spillover_table_whose_rows_are_out_of_order_is_refused():
    with pytest.raises(ReadError, match="diagonal"):
        read_spillover(b"B,A\n0.1,1\n1,0\n")
