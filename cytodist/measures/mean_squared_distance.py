"""The mean squared Euclidean distance between two events, which is twice the trace of the covariance."""

import numpy as np

from cytodist.measures.subject import Subject
from cytodist.specs.measures import MeanSquaredDistance


def measure(spec: MeanSquaredDistance, subject: Subject) -> float:
    steps = subject.points - subject.weights @ subject.points
    return 2 * float(subject.weights @ np.einsum("ij,ij->i", steps, steps))
