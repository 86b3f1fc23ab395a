"""Rules about the code itself."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = [
    "cytodist.specs", "cytodist.transport", "cytodist.io", "cytodist.prepare", "cytodist.summaries",
    "cytodist.metrics", "cytodist.measures", "cytodist.analysis", "cytodist.pipeline",
    "cytodist_worker", "cytodist_service",
]  # fmt: skip
EVERY_KERNEL_IS_WARM = """
import gc, numba, numpy as np, cytodist
from cytodist import bundle, warmup
from cytodist.pipeline import in_memory as session
from tests.library.test_properties import MEASURES, matrix
from tests.samples import cohort

def compiled():
    kernels = [o for o in gc.get_objects() if isinstance(o, numba.core.registry.CPUDispatcher)]
    return {str((kernel, signature)) for kernel in kernels for signature in kernel.signatures}

warmup.warm_up()
before = compiled()
session.Session.output = lambda self, *task: bundle.loads(bundle.dumps(self.outputs[task]))  # As a worker has them.
arrays = [values + k for k, values in enumerate(cohort(0, 4, 60, 3))]
for summary, metric in MEASURES:
    matrix(arrays, summary, metric)
for summary in ({"type": "sum_of_squares"}, {"type": "events"}, {"type": "equal_bins", "scope": "per_sample"}):
    cytodist.explain(*arrays[:2], summary=summary, prepare={"transform": {"type": "arcsinh"}}, permutations=2)
    cytodist.neighbors(arrays, cytodist.extend_reference(cytodist.build_reference(arrays[:2], summary=summary), arrays))
cytodist.evaluate([cytodist.from_array(a, metadata={"y": k % 2}) for k, a in enumerate(arrays)], outcome="y", batch="y")
assert compiled() == before, compiled() - before
"""


@pytest.mark.parametrize("place", range(len(LAYERS)), ids=LAYERS)
def test_imports_run_one_way(place):
    [folder] = (
        path for top in ("", "service", "worker") if (path := ROOT / top / LAYERS[place].replace(".", "/")).is_dir()
    )
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [f"{node.module}.{alias.name}" for alias in node.names] if isinstance(node, ast.ImportFrom) else []
            assert not any(name.startswith(tuple(LAYERS[place + 1 :])) for name in names), path
            assert place >= LAYERS.index("cytodist_worker") or not any(name.startswith("redis") for name in names), path


def test_no_job_waits_for_the_compiler_after_the_warm_up():
    run = subprocess.run([sys.executable, "-c", EVERY_KERNEL_IS_WARM], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
