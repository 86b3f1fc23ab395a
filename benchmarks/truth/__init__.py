"""Known answers: real events with a known change, or with none. Needs the public data."""

import sys

import numpy as np

from benchmarks.harness import public_files
from benchmarks.truth import batches, cleaning, contrasts, distance, flags, group_tests

PARTS = {own.__name__.split(".")[-1]: own for own in (distance, group_tests, flags, cleaning, batches, contrasts)}


def run(seed, *parts):
    if not public_files("krieg_pd1_cytof"):
        sys.exit("The known answers need the public cohorts. Set CYTODIST_TEST_DATA to their folder.")
    for offset, (name, part) in enumerate(PARTS.items()):
        if name in (parts or PARTS):
            part.run(np.random.default_rng([seed, offset]))
