"""Shannon's entropy in nats."""

from cytodist.measures.subject import Subject
from cytodist.specs.measures import Shannon


def measure(spec: Shannon, subject: Subject) -> float:
    return subject.log_hill(1)
