"""Contrasts and the tables of every job, through the workers."""

import polars as pl
import pytest

import cytodist
from cytodist.errors import ServiceError
from tests.service.test_result_models import results_of


@pytest.fixture
def stored(client, study):
    tubes = [client.upload(path)[0] for path in sorted(study.glob("*.fcs"))]
    client.upload_sheet(study / "samples.csv")
    return tubes


def test_the_service_finds_what_the_library_does_and_follows_the_sheet(client, stored, study):
    local = [cytodist.read(study / tube["file"], metadata=tube["metadata"])[0] for tube in client.samples()]
    ours, theirs = cytodist.contrast(local, "group", batch="batch"), client.contrast(stored, "group", batch="batch")
    assert [own["description"] for own in theirs.findings] == [own["description"] for own in ours.findings] != []
    assert theirs.findings[0]["description"] in client.report(theirs)
    client.set_metadata(stored[0], {"group": "patient"})
    assert client.contrast(stored, "group", batch="batch").groups[0] == "patient" != theirs.groups[0]
    with pytest.raises(ServiceError, match="cannot be told apart") as refusal:
        client.contrast(stored, "batch", batch="batch")
    assert refusal.value.status == 422


def test_every_table_of_every_job_is_the_same_in_the_workbook_and_as_csv(client, stored, tmp_path):
    for result in {result.kind: result for result in results_of(client, stored)}.values():
        client.save_tables(result, tmp_path / "all.xlsx")
        sheets = pl.read_excel(tmp_path / "all.xlsx", sheet_id=0, drop_empty_cols=False, drop_empty_rows=False)
        assert list(sheets) == client.request("GET", f"/v1/jobs/{result.job}/tables").json()["tables"]
        assert sheets["samples"]["group"].to_list() == [name.split("_")[0] for name in result.names]
        for name, sheet in sheets.items():
            client.save_tables(result, tmp_path / "one.csv", table=name)
            text = pl.read_csv(tmp_path / "one.csv", infer_schema=False)
            assert (text.columns, len(text)) == (sheet.columns, len(sheet)), (result.kind, name)
    with pytest.raises(ServiceError, match="needs the format"):
        client.request("GET", f"/v1/jobs/{result.job}/result?table=samples")
