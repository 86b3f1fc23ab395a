"""Compare summaries, a pair at a time."""

from typing import assert_never

from cytodist.metrics import correlation, divergences, emd, lp, robust_correlation
from cytodist.metrics.pairs import PairDistances, Pairs
from cytodist.specs import metrics as specs


def compare(spec: specs.MetricSpec, pairs: Pairs) -> PairDistances:
    """Return the distance of each pair. The metric must be one that applies to the pairs' summaries."""
    match spec:
        case specs.Emd():
            return emd.compare(spec, pairs)
        case specs.Lp():
            return lp.compare(spec, pairs)
        case specs.Correlation():
            return correlation.compare(pairs)
        case specs.RobustCorrelation():
            return robust_correlation.compare(spec, pairs)
        case specs.SymmetricKl():
            return divergences.symmetric_kl(pairs)
        case specs.JensenShannon():
            return divergences.jensen_shannon(pairs)
        case _:
            assert_never(spec)
