"""The mean distance between two events, over all ordered pairs."""

from cytodist.measures.subject import Subject
from cytodist.specs.measures import MeanDistance


def measure(spec: MeanDistance, subject: Subject) -> float:
    return sum(float(rows @ block @ columns) for block, rows, columns in subject.distance_blocks(float(spec.p)))
