"""Tables are parsed outside the API's process."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from cytodist.errors import ServiceError
from tests.library.test_table_faults import DATA, GAMMA, STRAY_CELLS
from tests.processes import eventually, is_running, kill
from tests.samples import upload_cohort
from tests.stack import Stack

SMALL = b"CD3,CD4\n1,2\n3,4\n"
SLOW_ROWS = 2_000_000
SLOW = b"CD3;CD4\n" + b"1,5;2,5\n" * SLOW_ROWS


def parsers(api):
    """The API's child processes, which are forked from a server process of its own."""
    return [child for server in api.children() for child in server.children() if is_running(child)]


def reading(api):
    """The parsing processes that have an upload open."""
    return [parser for parser in parsers(api) if any("/data/tmp/" in file.path for file in parser.open_files())]


def test_a_killed_parser_costs_one_upload(local_stack):
    stack = local_stack.start(workers=0)
    with stack.client() as client, ThreadPoolExecutor() as threads:

        def post(name, body):
            return client.http.post("/v1/samples", params={"name": name}, content=body)

        doomed = threads.submit(post, "doomed", SLOW)
        [victim] = eventually(lambda: reading(stack.api))
        victim.suspend()
        concurrent = threads.submit(post, "concurrent", SLOW)
        eventually(lambda: len(reading(stack.api)) == 2)
        kill(victim)
        assert doomed.result().status_code == 422
        assert doomed.result().json()["detail"].startswith("Cannot read 'doomed'. The process that was parsing it")
        assert concurrent.result().json()["samples"][0]["events"] == SLOW_ROWS
        kill(*parsers(stack.api))
        assert post("later", SMALL).status_code == 201
        kept = parsers(stack.api)
        assert post("again", SMALL).status_code == 201
        assert parsers(stack.api) == kept
        assert [sample["name"] for sample in client.samples()] == ["concurrent", "later", "again"]


def test_a_parser_that_hangs_is_stopped(tmp_path):
    with Stack(tmp_path, max_parse_seconds=8) as stack, stack.start(workers=0).client() as client:
        with ThreadPoolExecutor() as threads:
            hanging = threads.submit(client.http.post, "/v1/samples", content=SLOW)
            [victim] = eventually(lambda: reading(stack.api))
            victim.suspend()
        assert hanging.result().status_code == 422 and "limit of 8 seconds" in hanging.result().json()["detail"]
        eventually(lambda: not is_running(victim))
        assert client.http.post("/v1/samples", content=SMALL).status_code == 201


def test_gate_files_go_to_the_parsers_too_and_a_job_never_waits_for_those(tmp_path):
    with Stack(tmp_path, max_parse_seconds=1e-9) as stack, stack.start(workers=1).client() as client:
        samples = upload_cohort(client, 0, 2, 600, 2)
        with pytest.raises(ServiceError, match="took longer than the limit"):
            client.request("POST", "/v1/gates", content=b"<Workspace>" + b"<Group/>" * 200_000 + b"</Workspace>")
        panel = {"panel": {"table": "channel,marker\nM0-A,CD3"}}
        assert client.distances(samples, prepare=panel).markers == ["CD3"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_busy_parser_does_not_outlive_the_service(local_stack, ending):
    stack = local_stack.start(workers=0)
    with stack.client() as client, ThreadPoolExecutor() as threads:
        threads.submit(client.http.post, "/v1/samples", content=SLOW)
        eventually(lambda: reading(stack.api))
        family = stack.api.children(recursive=True)
        stack.api.send_signal(ending)
        stack.api.wait(30)
        eventually(lambda: not any(map(is_running, family)), seconds=3)


@pytest.mark.parametrize("path", ["/v1/samples", "/v1/sample-sheets"])
@pytest.mark.parametrize(("name", "cell"), STRAY_CELLS)
def test_a_workbook_with_a_stray_cell_is_refused(client, path, name, cell):
    response = client.http.post(path, content=(DATA / "workbook_stray_cell" / name).read_bytes())
    assert response.status_code == 422 and cell in response.json()["detail"]


@pytest.mark.parametrize(
    "parameters",
    [
        "filename*=UTF-8''IFN%CE%B3.csv",
        "filename=\"=?utf-8?B?SUZOzrMuY3N2?=\"; filename*=utf-8''IFN%CE%B3.csv",
        "filename*=utf-8''IFN%CE%B3.csv; filename=IFN_.csv",
        f'filename="{GAMMA}.csv"',
    ],
)
def test_a_file_name_arrives_as_written(client, parameters):
    body = f"--x\r\nContent-Disposition: form-data; name=file; {parameters}\r\n\r\nA\n1\r\n--x--\r\n"
    response = client.http.post(
        "/v1/samples", content=body, headers={"Content-Type": "multipart/form-data; boundary=x"}
    )
    assert [(sample["name"], sample["file"]) for sample in response.json()["samples"]] == [(GAMMA, f"{GAMMA}.csv")]
