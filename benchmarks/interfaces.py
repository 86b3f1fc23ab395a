"""The same requests through the library, HTTP and the command line, with start-up times."""

import json
import os
import subprocess
import sys
import tempfile

import cytodist
from benchmarks.harness import duration, row, serving, table, timed
from tests.samples import as_fcs, cohort
from tests.stack import CYTODIST, Stack

SHAPES = {"small": (8, 2000, 4), "large": (12, 20_000, 40)}
TREE = {"outcomes": ["group"], "complexity": 0.001}
DISTANCES = {
    "default": {},
    "pooled centres": {"summary": {"type": "sum_of_squares", "center": "mean"}},
    **{
        kind: {"summary": {"type": kind}}
        for kind in ("first_moment", "second_moment", "equal_bins", "probability_bins", "kmeans")
    },
    **{kind: {"summary": {"type": kind} | TREE} for kind in ("tree", "bumped_tree")},
    **{kind: {"summary": {"type": kind}} for kind in ("density", "cdf", "marginals", "events")},
    "boolean": {
        "summary": {"type": "boolean"},
        "prepare": {"thresholds": {"by": "group", "default": "auto"}},
        "metric": {"type": "lp"},
    },
    **{kind: {"metric": {"type": kind}} for kind in ("lp", "correlation", "symmetric_kl", "jensen_shannon")},
}
DISTANCES["equal_bins"]["metric"] = {"type": "lp"}
MEASURES = ["shannon", "simpson", "hill", "mean_distance", "median_distance", "mean_squared_distance"]


def command(*words):
    """Return a command's time and peak memory."""
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    (_, status, usage), seconds = timed(lambda: os.wait4(process.pid, 0))
    assert status == 0, words
    return seconds, usage.ru_maxrss // 1024


class Study:
    def __init__(self, folder, client, *shape):
        self.folder, self.local, self.remote = folder, [], []
        folder.mkdir()
        for k, values in enumerate(cohort(*shape)):
            values[::2] = 3 - values[::2]  # Two modes in every channel, for the thresholds.
            if k % 2:
                values[:, 0] += 0.5  # The groups differ, so that a tree has something to find.
            (path := folder / f"{k}.fcs").write_bytes(as_fcs(values))
            self.local += cytodist.read(path, metadata={"group": k % 2})
            self.remote += client.upload(path, {"group": k % 2})
        (folder / "samples.csv").write_text("name,group\n" + "".join(f"{k},{k % 2}\n" for k in range(shape[1])))

    def compare(self, request):
        (spec := self.folder / "spec.json").write_text(json.dumps(request))
        options = ["--sheet", self.folder / "samples.csv", "--spec", spec, "-o", self.folder / "out"]
        return command(*CYTODIST, "compare", self.folder, *options)[0]


def other_requests(tool, samples):
    """The library and the client take the same calls. Returns each by name."""
    reference, matrix = tool.build_reference(samples[1:], "library"), tool.distances(samples)
    extra = [samples] if tool is cytodist else []
    return {
        "diversity, every measure": lambda: tool.diversity(samples, measures=[{"type": kind} for kind in MEASURES]),
        "neighbors": lambda: tool.neighbors(samples[:1], reference),
        "explanation": lambda: tool.explain(*samples[:2]),
        "analysis": lambda: tool.analyse(matrix, *extra, group="group", batch="group"),
        "evaluation": lambda: tool.evaluate(
            samples, batch="group", prepare={"channels": [f"M{k}-A" for k in range(4)]}
        ),
    }


def run(seed):
    headings = [f"{way}, {size}" for size in SHAPES for way in ("Library", "HTTP", "Command")]
    with serving() as (stack, client):
        studies = [Study(stack.folder / name, client, seed, *shape) for name, shape in SHAPES.items()]
        table(f"Interfaces, with cold caches: {SHAPES} (samples, events, channels)", "Request", *headings)
        for name, request in DISTANCES.items():
            times = []
            for study in studies:
                stack.connection("cache").flushall()
                times.append(timed(lambda s=study, r=request: cytodist.distances(s.local, **r), 0.1)[1])
                times += [timed(lambda s=study, r=request: client.distances(s.remote, **r))[1], study.compare(request)]
            row(name, *map(duration, times))
        ways = [[other_requests(cytodist, s.local), other_requests(client, s.remote)] for s in studies]
        for name in ways[0][0]:
            row(name, *(cell for pair in ways for cell in (*(duration(timed(way[name])[1]) for way in pair), "")))
    table("Start-up, with the solvers compiled", "Command", "Time")
    row("`cytodist --help`", duration(command(*CYTODIST, "--help")[0]))
    row("Importing the client", duration(command(sys.executable, "-c", "from cytodist import Client")[0]))
    with_results = "from cytodist import Client, Result"
    row("The same, with what its first result loads", duration(command(sys.executable, "-c", with_results)[0]))
    with tempfile.TemporaryDirectory() as folder, Stack(folder) as fresh:
        row(
            "`cytodist serve`, until ready",
            duration(timed(lambda: (fresh.start_api(workers=2), fresh.wait_for("/readyz")))[1]),
        )
