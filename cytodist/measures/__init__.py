"""Diversity: one summary to a number.

Each type of measure has a module of its name with `measure(spec, subject)`.
"""

from importlib import import_module

from cytodist.measures.subject import Subject
from cytodist.specs.measures import Measure


def measure(spec: Measure, subject: Subject) -> float:
    """Measure one sample's diversity."""
    return float(import_module(f"{__name__}.{spec.type}").measure(spec, subject))
