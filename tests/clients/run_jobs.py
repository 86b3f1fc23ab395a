"""Run jobs through the generated Python client. The arguments are the server's address, a key and a file to upload."""

import json
import sys
from pathlib import Path

from generated import AuthenticatedClient, models
from generated.api.computing import (
    start_analyses,
    start_distances,
    start_diversity,
    start_explanations,
    start_neighbors,
    start_references,
)
from generated.api.samples import upload_samples
from generated.types import File

url, key, path = sys.argv[1:]
client = AuthenticatedClient(url, key)
with Path(path).open("rb") as file:
    ids = [sample.id for sample in upload_samples.sync(client=client, body=File(file)).samples]

bins = models.SumOfSquares(type_="sum_of_squares", bins=32)
job = start_distances.sync(client=client, body=models.DistancesSpec(samples=ids, summary=bins), prefer="wait=60")
assert isinstance(job.result, models.DistancesResult) and job.result.spec.summary.bins == 32

analysis = start_analyses.sync(client=client, body=models.AnalysisSpec(job=job.id), prefer="wait=60").result
assert len(analysis.ordination.coordinates) == len(ids)

request = models.ExplanationSpec(samples=ids[:2], job=job.id, permutations=3)
assert start_explanations.sync(client=client, body=request, prefer="wait=60").result.markers[0].share > 0

diversity = start_diversity.sync(client=client, body=models.DiversitySpec(samples=ids), prefer="wait=60").result
assert isinstance(diversity, models.DiversityResult)

request = models.ReferenceSpec(samples=ids[1:], name="library")
reference = start_references.sync(client=client, body=request, prefer="wait=60").result.reference
request = models.NeighborsSpec(samples=ids[:1], reference=reference)
assert len(start_neighbors.sync(client=client, body=request, prefer="wait=60").result.queries[0].neighbors) == 3

refusal = start_distances.sync(client=client, body=models.DistancesSpec(samples=["none"]))
assert refusal.code == "invalid_request"
print(json.dumps({"ids": ids, "matrix": job.result.matrix}))
