"""Hill numbers: how many equally filled bins would be as diverse."""

import numpy as np

from cytodist.measures.subject import Subject
from cytodist.specs.measures import Hill


def measure(spec: Hill, subject: Subject) -> float:
    return float(np.exp(subject.log_hill(spec.q)))
