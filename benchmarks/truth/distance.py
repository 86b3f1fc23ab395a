"""Two halves of one tube, with one marker changed in the second. Each cell is the range over all markers."""

import numpy as np

import cytodist
from benchmarks.harness import require, row, serving, table
from benchmarks.truth.cohorts import MEASURES, cohort, drawn, events_of, largest, sample
from cytodist.io.fcs_writer import fcs_bytes
from tests.samples import AS_IS, upload

HALF = 8000


def by_widest_other(events, marker, rng):
    other = next(c for c in np.argsort(-events.var(axis=0)) if c != marker)
    return np.where(events[:, other] > np.median(events[:, other]), 1, -1)


CASES = [  # The cohort, the change, the truth, what is added to the marker, and the bounds on the default.
    ("Krieg", "no change", "0", None, (0, 0.45)),
    ("Krieg", "+ 1", "1", lambda *_: 1, (0.95, 1.5)),
    ("Krieg", "+ 5", "5", lambda *_: 5, (4.9, 5.7)),
    ("Krieg", "+ 50", "50", lambda *_: 50, (49.9, 50.7)),
    ("Krieg", "± 1, by the widest other marker", "up to 1", by_widest_other, (0.85, 1.5)),
    ("Krieg", "± 1, at random", "up to 1", lambda events, _, rng: rng.choice([-1, 1], len(events)), None),
    ("OT", "no change", "0", None, None),
    ("OT", "+ 1", "1", lambda *_: 1, (0.95, 1.5)),
]


def changed(events, amount, rng):
    """Return a copy of the events for each marker, with that marker changed."""
    if amount is None:
        return [events]
    return [events + np.outer(amount(events, c, rng), step) for c, step in enumerate(np.eye(events.shape[1]))]


class Interface:
    """The library or a client, with the cohorts loaded."""

    def __init__(self, tool):
        self.tool, self.references = tool, {}
        self.cohorts = {name: self.load(map(events_of, cohort(name))) for name in ("Krieg", "OT")}

    def load(self, arrays):
        if self.tool is cytodist:
            return list(map(sample, arrays))
        names = lambda events: dict.fromkeys((str(c + 1) for c in range(events.shape[1])), "")  # noqa: E731
        return upload(self.tool, [fcs_bytes(events, names(events), {}) for events in arrays])

    def in_cohort(self, name, first, seconds):
        """Each second half gets a job of its own, whose bins are fitted on the cohort and the two halves."""
        jobs = ([second, *self.cohorts[name]] for second in seconds)
        return [self.tool.distances([first], against=others, prepare=AS_IS).matrix[0, 0] for others in jobs]

    def reference(self, name, measure="Default"):
        if (name, measure) not in self.references:
            self.references[name, measure] = self.tool.build_reference(self.cohorts[name], name, **MEASURES[measure])
        return self.references[name, measure]

    def through_reference(self, name, first, seconds, measure="Default"):
        return self.tool.distances([first], against=seconds, reference=self.reference(name, measure)).matrix[0]


def span(values):
    low, high = f"{np.min(values):.2f}", f"{np.max(values):.2f}"
    return low if low == high else f"{low} to {high}"


def explanations(library, first, second, rng):
    table("Explanations: Krieg, one marker + 0.5", "Bins", "That marker is first", "Its `shift`", "Must")
    seconds, first = library.load(changed(second, lambda *_: 0.5, rng)), sample(first)

    def within_cohort(one):
        return {"job": cytodist.distances([first], against=[one, *library.cohorts["Krieg"]], prepare=AS_IS)}

    for name, bins in (
        ("The pair's own", lambda _: {"prepare": AS_IS}),
        ("A cohort job's", within_cohort),
        ("A reference's", lambda _: {"reference": library.reference("Krieg")}),
        ("A reference's, with pooled centres", lambda _: {"reference": library.reference("Krieg", "Pooled centres")}),
    ):
        found = [cytodist.explain(first, one, permutations=0, **bins(one)).markers for one in seconds]
        leads = sum(markers[0]["name"] == str(c + 1) for c, markers in enumerate(found))
        shifts = np.array([next(m["shift"] for m in own if m["name"] == str(c + 1)) for c, own in enumerate(found)])
        is_default = "pooled" not in name
        require(name, not is_default or (leads == len(found) and np.abs(shifts - 0.5).max() <= 0.08))
        row(name, f"{leads} of {len(found)}", span(shifts), "all; 0.42 to 0.58" if is_default else "")


def run(rng):
    tubes = {"Krieg": largest(cohort("Krieg"), 1)[0], "OT": cohort("OT")[rng.integers(len(cohort("OT")))]}
    halves = {name: np.split(drawn(rng, tube, 2 * HALF), 2) for name, tube in tubes.items()}
    peers = list(MEASURES)[1:]
    table("The distance", "Change", "Truth", "Default, in a cohort", "Default, by a reference", *peers, "Must")
    with serving() as (_, client):
        library, server = Interface(cytodist), Interface(client)
        for name, change, truth, amount, bounds in CASES:
            arrays = [halves[name][0], *changed(halves[name][1], amount, rng)]
            in_cohort, by_reference = [], []
            for interface in (server, library):
                first, *seconds = interface.load(arrays)
                in_cohort += interface.in_cohort(name, first, seconds)
                by_reference += list(interface.through_reference(name, first, seconds))
            others = [library.through_reference(name, first, seconds, peer) for peer in peers]
            require(
                f"{name}, {change}", not bounds or all(bounds[0] <= d <= bounds[1] for d in in_cohort + by_reference)
            )
            must = "{} to {}".format(*bounds) if bounds else ""
            row(f"{name}, {change}", truth, *map(span, (in_cohort, by_reference, *others)), must)
    explanations(library, *halves["Krieg"], rng)
