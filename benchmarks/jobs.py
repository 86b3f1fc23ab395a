"""Whole jobs over HTTP, on every core, beside a script that has every core too."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import cytodist
from benchmarks import peers
from benchmarks.harness import duration, megabytes, peak_memory, ratio_row, ratio_table, row, serving, timed
from cytodist_worker import libraries
from tests.samples import as_fcs, cohort, read_bytes, upload

SPILLOVER = np.eye(12) + 0.05 * np.eye(12, k=1)


def spilled_fcs(values):
    """A raw file: its events carry the spill that its matrix declares, so that both sides must compensate them."""
    names, spillover = [f"M{k}-A" for k in range(values.shape[1])], SPILLOVER[: values.shape[1], : values.shape[1]]
    spilled = np.arcsinh(np.sinh(values * 1.2) @ spillover) / 1.2
    return as_fcs(spilled, names, SPILL=",".join(map(str, [len(names), *names, *spillover.ravel()])))


def both_ways(stack, client, *shape):
    """Return a cohort's ids on the server, and the same samples in this process."""
    bodies = list(map(as_fcs, cohort(*shape)))
    ids = [id for start in range(0, len(bodies), 500) for id in upload(client, bodies[start : start + 500])]
    return ids, [read_bytes(stack.folder, body)[0] for body in bodies]


def pure_emd(stack, client, seed):
    ids, samples = both_ways(stack, client, seed, 24, 1024, 8)
    result, ours = timed(lambda: client.distances(ids, summary={"type": "events"}))
    points = [np.arcsinh(sample.events.values.astype(float) / 150) for sample in samples]
    results = [
        timed(lambda peer=peer: peers.all_pairs(peer, points)) for peer in (peers.pot_on_events, peers.hungarian)
    ]
    np.testing.assert_allclose(result.matrix, results[0][0], rtol=1e-9)
    ratio_row(
        "Pure EMD, 24 samples x 1,024 events; the faster of POT and SciPy", ours, min(s for _, s in results), 5, 20
    )


def cold_default(stack, client, seed, channels=8):
    ids, samples = both_ways(stack, client, seed, 160, 5000, channels)
    (result, ours), (_, again) = (timed(lambda: client.distances(ids)) for _ in range(2))
    summaries = [member.summary for member in cytodist.build_reference(samples).summarised]
    right, theirs = timed(lambda: peers.all_pairs(peers.pot_on_summaries, summaries))
    np.testing.assert_allclose(result.matrix, right, rtol=1e-9)
    ratio_row(f"A cold default job, 160 samples x 5,000 events x {channels}; only the POT loop", ours, theirs, 6, 12)
    ratio_row("That job again; its first time", again, ours, 10)


def files_to_matrix(stack, client, seed):
    paths = [stack.folder / f"{k}.fcs" for k in range(96)]
    for path, values in zip(paths, cohort(seed, 96, 50_000, 12), strict=True):
        path.write_bytes(spilled_fcs(values))

    def job():
        with ThreadPoolExecutor(4) as pool:
            return client.distances([found[0] for found in pool.map(client.upload, paths)])

    (result, ours), (right, theirs) = timed(job), timed(lambda: peers.files_to_matrix(paths))
    pooled = client.distances(result.samples, summary={"type": "sum_of_squares", "center": "mean"})
    np.testing.assert_allclose(pooled.matrix, right, rtol=0.06)  # The two fit their bins on different draws.
    ratio_row("96 FCS files x 50,000 events, upload to matrix; FlowIO + NumPy + POT", ours, theirs, 4, 8)


def nearest(stack, client, seed):
    ids, samples = both_ways(stack, client, seed, 5021, 2000, 8)
    reference, building = timed(lambda: client.build_reference(ids[:5000], "library"))
    client.neighbors(ids[5020:], reference)
    result, ours = timed(lambda: [client.neighbors([id], reference).queries[0] for id in ids[5000:5020]])
    library = libraries.load(stack.project(), reference, 1)
    *members, query = (own.summary for own in cytodist.extend_reference(library, samples[5000:5001]).summarised)
    scan, theirs = timed(lambda: peers.on_every_core(lambda k: peers.pot_on_summaries(query, members[k]), range(5000)))
    np.testing.assert_allclose([near["distance"] for near in result[0]["neighbors"]], np.sort(scan)[:5], rtol=1e-9)
    ratio_row("The exact 5 nearest of 5,000, one request; a POT scan", ours / 20, theirs, 60, 300)
    row("Building that reference", duration(building), "", "", "", "")


def run(seed):
    ratio_table("Jobs over HTTP")
    with serving() as (stack, client), peak_memory(stack) as peaks:
        works = pure_emd, cold_default, partial(cold_default, channels=40), files_to_matrix, nearest
        for offset, work in enumerate(works):
            work(stack, client, seed + offset)
    print(f"\nPeak memory: {megabytes(peaks)}")
