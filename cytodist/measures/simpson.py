"""Simpson's index, 1 - D."""

import numpy as np

from cytodist.measures.subject import Subject
from cytodist.specs.measures import Simpson


def measure(spec: Simpson, subject: Subject) -> float:
    return 0.0 - float(np.expm1(-subject.log_hill(2)))
