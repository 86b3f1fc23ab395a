import argparse
import os
import sys
from importlib import import_module

SECTIONS = ["solvers", "jobs", "parts", "preparation", "contrasts", "interfaces", "load", "records", "parsing", "truth"]

for library in ("OPENBLAS", "OMP", "MKL"):  # Both sides get whole cores by process, never by hidden threads.
    os.environ[f"{library}_NUM_THREADS"] = "1"

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument(
    "sections", nargs="*", default=SECTIONS[:2], help=f"any of {', '.join(SECTIONS)}; truth:PART runs one part"
)
parser.add_argument("--seed", type=int, default=int.from_bytes(os.urandom(2)), help="fresh by default")
arguments = parser.parse_args()

import_module("cytodist.warmup").warm_up()
harness = import_module("benchmarks.harness")
print(f"Seed {arguments.seed}, {os.cpu_count()} cores")
for section in arguments.sections:
    name, *parts = section.split(":")
    import_module(f"benchmarks.{name}").run(arguments.seed, *parts)
sys.exit(f"Below the floor: {'; '.join(harness.missed)}" if harness.missed else 0)
