"""Known answers: real events with a known change, or with none. Needs the public data."""

import sys

import numpy as np

from benchmarks.harness import public_files
from benchmarks.truth import distance, flags, group_tests


def run(seed):
    if not public_files("krieg_pd1_cytof"):
        sys.exit("The known answers need the public cohorts. Set CYTODIST_TEST_DATA to their folder.")
    for offset, part in enumerate((distance, group_tests, flags)):
        part.run(np.random.default_rng([seed, offset]))
