"""How format_2.tar.gz was made: `python -m tests.data.make_format_2`. Never rerun it once the format is released."""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import cytodist
from tests.library.test_gates import GATING_ML
from tests.processes import kill
from tests.samples import as_fcs, cohort, upload
from tests.stack import Stack

FEW_BINS = {"type": "sum_of_squares", "bins": 8}


def fill(stack, client):
    ids = upload(client, map(as_fcs, cohort(0, 7, 60, 3)), external_id="L-1", metadata='{"site": "Zürich"}')
    table = "sample,CD3,CD4,type,weight\n" + "".join(
        f"{'ab'[k % 2]},{k},{k % 5}.5,{'TB'[k % 3 % 2]},2\n" for k in range(12)
    )
    client.request("POST", "/v1/samples", content=table, headers={"Idempotency-Key": "table"})
    client.request("PATCH", f"/v1/samples/{ids[0]}", json={"name": "renamed"})
    gates = client.request("POST", "/v1/gates", content=GATING_ML.format("uncompensated", 5, "M0-A")).json()["id"]
    gate = {"gate": {"type": "population", "file": gates, "population": "Bright"}}
    reference = client.build_reference(ids[:4], "ours", summary=FEW_BINS)
    results = [client.neighbors(ids[6:], reference), client.distances(ids[:3], prepare=gate, summary=FEW_BINS)]
    client.extend_reference(reference, ids[4:6])
    client.remove_from_reference(reference, ids[1])
    results += [client.neighbors(ids[6:], reference, name="named", metadata={"order": 1})]
    results += [client.explain(*ids[:2], job=results[1], permutations=3), client.analyse(results[1])]
    results += [client.preprocess(ids[:2], prepare={"normalize": {"by": "site"}})]
    request = {"samples": ids, "summary": FEW_BINS, "prepare": gate}
    matrix = client.run("/v1/distances", **request).matrix
    kill(*stack.workers)
    unfinished = client.submit("/v1/distances", **request, seed=1)
    paths = ["/v1/samples", "/v1/gates", "/v1/references", "/v1/audit", *(f"/v1/jobs/{own.job}" for own in results)]
    return {
        "replies": {path: client.request("GET", path).json() for path in paths},
        "replays": [{"kind": own.kind, "result": json.loads(own.to_json())} for own in results],
        "files": {id: client.request("GET", f"/v1/samples/{id}/file").content.hex() for id in ids[:1]},
        "unfinished": {unfinished: matrix.tolist()},
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Stack(folder) as stack:
        key = stack.key("lab", label="LIMS")
        with stack.start().client(key) as client:
            known = {"key": key} | fill(stack, client)
        stack.command("backup", Path(folder, "backup"))
        cytodist.build_reference(list(cohort(0, 3, 60, 3)), summary=FEW_BINS).save(Path(folder, "saved.library"))
        Path(folder, "known.json").write_text(json.dumps(known))
        shutil.rmtree(Path(folder, "backup/tmp"))
        with tarfile.open(Path(__file__).with_name("format_2.tar.gz"), "w:gz") as archive:
            for name, inside in (("backup", "data"), ("known.json", None), ("saved.library", None)):
                archive.add(Path(folder, name), inside or name)
