"""Pages in a real browser."""

import csv
import io
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.samples import upload_cohort

ODD_TEXTS = ['</title></svg><img src=x onerror="document.title=1">', "=SUM(A1:A9)", '@a,"b"\tc\nd', "{{ 7 * 7 }}"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, served, client):
    key = client.http.headers["authorization"].split()[1]
    context = browser.new_context(base_url=served.url, http_credentials={"username": "", "password": key})
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith((served.url, "data:")) or faults.append(request.url))
    yield page
    context.close()
    assert faults == []


@pytest.mark.parametrize("count", [8, 500])
def test_a_report_is_legible_and_self_contained(client, page, count):
    ids = upload_cohort(client, 0, count, 100, 3)
    sheet = "name,group,age\n" + "".join(f"s{k},{'ab'[k % 2]},{k}\n" for k in range(count))
    client.request("POST", "/v1/sample-sheets", content=sheet)
    client.distances(ids, summary={"type": "sum_of_squares", "bins": 8})
    page.goto("/")
    page.get_by_role("link", name="report").click()
    assert page.locator("#heat-map image").first.bounding_box()["width"] > 500
    assert page.locator(".ordination circle").count() == 2 * count
    assert page.locator("tbody tr").count() == count
    assert "8 sum-of-squares bins" in page.locator("#methods").inner_text()
    assert (
        page.evaluate(
            "Math.min(...[...document.querySelectorAll('svg text')].map(t => parseFloat(getComputedStyle(t).fontSize)))"
        )
        >= 9
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0


def test_names_and_metadata_stay_text(client, page):
    ids = [upload_cohort(client, k, 1, 50, 2, name=name)[0] for k, name in enumerate([*ODD_TEXTS, ODD_TEXTS[1]])]
    for k, id in enumerate(ids):
        client.set_metadata(id, {ODD_TEXTS[0]: ODD_TEXTS[k % 2]})
    job = client.distances(ids).job
    page.goto(f"/v1/jobs/{job}/report")
    assert page.locator("img, script").count() == 0
    assert page.locator("tbody td:first-child").all_text_contents()[:4] == ODD_TEXTS
    for format, delimiter in (("csv", ","), ("tsv", "\t")):
        rows = list(
            csv.reader(io.StringIO(client.http.get(f"/v1/jobs/{job}/result?format={format}").text), delimiter=delimiter)
        )
        assert rows[0][1:] == [row[0] for row in rows[1:]]
        assert rows[0][2:] == ["'=SUM(A1:A9)", '\'@a,"b" c d', "{{ 7 * 7 }}", "'=SUM(A1:A9) (2)"]


def test_the_api_docs_work_offline(page):
    page.goto("/")
    page.get_by_role("link", name="API docs").click()
    assert page.get_by_text("/v1/distances").first.inner_text().endswith("distances")
