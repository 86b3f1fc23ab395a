"""Two summaries to a number.

Each type of metric has a module of its name with `compare(spec, pairs)`. It returns a bundle whose
arrays have one row for each pair: `values`, and any more that the result should carry.
"""

from importlib import import_module

from cytodist.bundle import Bundle
from cytodist.metrics.pairs import Pairs
from cytodist.specs.metrics import Metric


def compare(spec: Metric, pairs: Pairs) -> Bundle:
    """Compare each pair."""
    found: Bundle = import_module(f"{__name__}.{spec.type}").compare(spec, pairs)
    return found
