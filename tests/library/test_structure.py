"""Rules about the code itself."""

import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = [ROOT / "cytodist", ROOT / "worker/cytodist_worker", ROOT / "service/cytodist_service"]
LIBRARY_LAYERS = [
    "errors", "limits", "text", "numeric", "sample", "metadata", "specs", "results", "client", "transport", "io",
    "example", "export", "prepare", "summaries", "metrics", "measures", "analysis", "tables", "report", "pipeline",
    "api", "warmup",
]  # fmt: skip
LAYERS = [*(f"cytodist.{name}" for name in LIBRARY_LAYERS), "cytodist_worker", "cytodist_service"]
SERVER_LIBRARIES = {"redis", "rq", "fastapi", "starlette", "uvicorn"}
EVERY_KERNEL_IS_WARM = """
import gc, numba, numpy as np, cytodist
from cytodist import warmup
from cytodist.pipeline import encoding
from cytodist.pipeline.schedule import TaskOutputs, Unsuited
from tests.library.test_properties import MEASURES, matrix
from tests.samples import cohort

def compiled():
    kernels = [o for o in gc.get_objects() if isinstance(o, numba.core.registry.CPUDispatcher)]
    return {str((kernel, signature)) for kernel in kernels for signature in kernel.signatures}

def as_a_worker_has_it(self, stage, task, load=TaskOutputs._load):
    output = load(self, stage, task)
    is_unsuited = isinstance(output, Unsuited)
    return output if is_unsuited else encoding.decode(encoding.encode(output), stage.output_type)

warmup.warm_up()
before = compiled()
TaskOutputs._load = as_a_worker_has_it
arrays = [values + k for k, values in enumerate(cohort(0, 4, 60, 3))]
for summary, metric in MEASURES:
    matrix(arrays, summary, metric)
for summary in ({"type": "sum_of_squares"}, {"type": "events"}, {"type": "equal_bins", "scope": "per_sample"}):
    cytodist.explain(*arrays[:2], summary=summary, prepare={"transform": {"type": "arcsinh"}}, permutations=2)
    cytodist.neighbors(arrays, cytodist.extend_reference(cytodist.build_reference(arrays[:2], summary=summary), arrays))
cytodist.evaluate([cytodist.from_array(a, metadata={"y": k % 2}) for k, a in enumerate(arrays)], outcome="y", batch="y")
arms = [cytodist.from_array(a + [k // 3 * 9, 0, 0], metadata={"y": k // 3}) for k, a in enumerate(cohort(0, 6, 900, 3))]
assert cytodist.contrast(arms, "y").findings
assert compiled() == before, compiled() - before
"""


def layer_of(name):
    """Fails for a module that no layer holds, so that a new one cannot escape the rule."""
    [layer] = (number for number, prefix in enumerate(LAYERS) if f"{name}.".startswith(f"{prefix}."))
    return layer


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names if alias.name != "__version__")


def test_imports_run_one_way():
    paths = [(package, path) for package in PACKAGES for path in package.rglob("*.py")]
    paths.remove((PACKAGES[0], ROOT / "cytodist/__init__.py"))  # It only hands out names, when they are asked for.
    for package, path in paths:
        layer = layer_of(".".join(path.relative_to(package.parent).with_suffix("").parts))
        for name in imports_of(path):
            assert not name.startswith("cytodist") or layer_of(name) <= layer, f"{path} imports {name}"
            assert package.name != "cytodist" or name.split(".")[0] not in SERVER_LIBRARIES, f"{path} imports {name}"


def test_the_client_does_not_load_the_compiler():
    code = "import sys; from cytodist import Client, Result; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_no_job_waits_for_the_compiler_after_the_warm_up():
    run = subprocess.run([sys.executable, "-c", EVERY_KERNEL_IS_WARM], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
