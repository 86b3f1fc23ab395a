"""Simpson's index, 1 - D."""

import numpy as np

from cytodist.measures.subject import Subject
from cytodist.specs.measures import Simpson


def measure(spec: Simpson, subject: Subject) -> float:
    if subject.spec.form != "density":
        return 1 - float(subject.weights @ subject.weights)
    return 1 - float(np.exp(-subject.log_hill(2)))
