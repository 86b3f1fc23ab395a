"""Smyth's (2004) empirical Bayes estimate of the distribution from which many variances come."""

import numpy as np
from scipy.special import digamma, polygamma

from cytodist.numeric.arrays import Floats


def unbiased_logs(variances: Floats, freedom: float | Floats) -> Floats:
    """Return the logarithms of estimated variances, corrected so that their mean is that of the true ones."""
    return np.asarray(np.log(variances) + np.log(freedom / 2) - digamma(freedom / 2))


def prior_of(logs: Floats, freedom: float | Floats, max_freedom: float) -> tuple[float, float]:
    """Return the prior's variance and its degrees of freedom, given at least two `unbiased_logs`."""
    choices = np.geomspace(0.1, max_freedom, 200)
    unexplained = logs.var(ddof=1) - np.mean(polygamma(1, freedom / 2))
    prior_freedom = float(choices[np.abs(polygamma(1, choices / 2) - unexplained).argmin()])
    return float(np.exp(logs.mean() + digamma(prior_freedom / 2) - np.log(prior_freedom / 2))), prior_freedom
