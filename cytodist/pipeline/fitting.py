"""Fit what a cohort's summaries share, once, on its pooled events."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from cytodist import bundle, summaries
from cytodist.bundle import Bundle
from cytodist.metadata import as_outcome, values_of
from cytodist.numeric.arrays import Floats
from cytodist.pipeline.model import VERSION, Phases, Stage
from cytodist.pipeline.preparing import Preparing
from cytodist.pipeline.schedule import batches
from cytodist.specs.base import digest
from cytodist.specs.summaries import Summary, Supervised
from cytodist.summaries.pool import contribution, pooled, quota


def _outcomes(spec: Summary, preparing: Preparing, places: Sequence[int]) -> Floats:
    """Return a row for each sample, with every outcome scaled to the same variance."""
    members = [preparing.members[k] for k in places]
    columns = [np.empty((len(members), 0))]
    for key in spec.outcomes if isinstance(spec, Supervised) else ():
        values = as_outcome(values_of(members, key))
        values = values / (np.abs(values).max() or 1)
        columns.append((values - values.mean(axis=0)) / (np.sqrt(values.var(axis=0).sum()) or 1) * bool(np.ptp(values)))
    return np.hstack(columns)


class Fitting:
    """The stages `draw` (only for a cohort too large to pool whole) and `fit`."""

    def __init__(self, preparing: Preparing, spec: Summary, name: str) -> None:
        self.preparing, self.spec, self.name, self.context = preparing, spec, name, preparing.context
        members = preparing.members
        self.places = sorted(preparing.distinct, key=lambda k: members[k].hash)  # So that sample order cannot matter.
        self.is_frozen = preparing.brief.frozen is not None
        self.is_needed = spec.is_fitted and not self.is_frozen
        self.quota = quota([members[k].events for k in self.places], preparing.channels, getattr(spec, "bins", 0))
        seconds = [preparing.seconds[k] + 2e-8 * members[k].events for k in self.places]
        self._batches = batches(seconds) if self.is_needed and self.quota else []

    def _room(self, places: Sequence[int]) -> int:
        sizes = (self.preparing.members[k].events for k in places)
        return sum(min(size, self.quota or size) for size in sizes)

    def phases(self) -> Phases:
        reading = sum(self.preparing.seconds) * self.is_needed
        fitting = self._room(self.places) * self.preparing.channels * self.spec.FIT_SECONDS * self.is_needed
        return [
            [Stage(f"draw-{self.name}", len(self._batches), self._draw, reading * bool(self._batches))],
            [Stage(f"fit-{self.name}", int(self.is_needed), self._fit, fitting + reading * (not self._batches))],
        ]

    @cached_property
    def _cohort_key(self) -> str:
        outcomes = _outcomes(self.spec, self.preparing, self.places).tolist()
        return digest(VERSION, self.spec, [self.preparing.key(k) for k in self.places], outcomes)

    @cached_property
    def _cached(self) -> bytes | None:
        return self.context.cache.get_shared(self._cohort_key)

    def _contribution(self, k: int) -> Bundle:
        return contribution(self.preparing.prepared(k).cloud, self.quota, getattr(self.spec, "seed", 0))

    def _draw(self, task: int) -> Bundle:
        return {} if self._cached else bundle.pack([self._contribution(self.places[i]) for i in self._batches[task]])

    def fit_on(self, places: Sequence[int], parts: Iterable[Bundle] | None = None) -> Bundle:
        """Fit on some of the samples."""
        equal = getattr(self.spec, "weighting", "equal") == "equal"
        pool = pooled(parts or map(self._contribution, places), self._room(places), equal)
        return summaries.fit(self.spec, pool._replace(outcomes=_outcomes(self.spec, self.preparing, places)))

    def _drawn(self) -> Iterator[Bundle]:
        for task, batch in enumerate(self._batches):
            stored = bundle.unpack(self.context.output(f"draw-{self.name}", task))
            yield from stored or (self._contribution(self.places[i]) for i in batch)

    def _fit(self, _: int) -> Bundle:
        if self._cached:
            return bundle.loads(self._cached)
        model = self.fit_on(self.places, self._drawn() if self._batches else None)
        if self.context.cache.is_on:
            owners = [member.hash for member in self.preparing.members]
            self.context.cache.put_shared(self._cohort_key, bundle.dumps(model), owners)
        return model

    @cached_property
    def model(self) -> Bundle:
        if self.is_frozen:
            return self.context.library().model
        return self.context.output(f"fit-{self.name}", 0) if self.is_needed else {}

    @cached_property
    def key(self) -> str:
        """A hash of the summary's spec and of what was fitted."""
        content = hashlib.sha256(digest(VERSION, self.spec).encode())
        for name in sorted(self.model):
            content.update(np.ascontiguousarray(self.model[name]).data)
        return content.hexdigest()[:32]

    def resolved(self) -> Summary:
        """Return the summary's spec with what was fitted for its `auto`."""
        fitted = {"bandwidth": self.model["bandwidth"].tolist()} if "bandwidth" in self.model else {}
        return self.spec.model_copy(update=fitted)
