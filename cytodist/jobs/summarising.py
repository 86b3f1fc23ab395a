"""Summarise a job's samples in batches, by way of the cache."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from cytodist import bundle, summaries
from cytodist.bundle import Bundle
from cytodist.errors import MeasureError
from cytodist.jobs.fitting import Fitting
from cytodist.jobs.model import Phases, Stage
from cytodist.jobs.preparing import Preparing
from cytodist.jobs.schedule import batches
from cytodist.notices import Notice, notice_if
from cytodist.specs.base import digest
from cytodist.specs.summaries import Drawn, Summary

BATCH_BYTES = 16 * 2**20
KEPT_BYTES = 128 * 2**20
MOST_CACHED_BYTES = 2 * 2**20


class Summarising:
    def __init__(self, preparing: Preparing, spec: Summary, name: str = "summary") -> None:
        self.preparing, self.spec, self.name = preparing, spec, name
        self.context, self.members, self.channels = preparing.context, preparing.members, preparing.channels
        self.fitting = Fitting(preparing, spec, name)
        self.size = spec.size(max(member.events for member in self.members), self.channels)
        self.bytes = 8 * self.size * (1 if spec.form == "vector" else 2 + 2 * self.channels)
        each = 2e-8 + self.channels * (spec.FIT_SECONDS if spec.form == "own_bins" else spec.FIT_SECONDS / 30)
        each += {"marginals": 1e-8 * self.channels, "events": 3e-8}.get(spec.form, 0)
        self.seconds = [s + each * member.events for s, member in zip(preparing.seconds, self.members, strict=True)]
        self._batches = batches(self.seconds, min(256, max(1, BATCH_BYTES // self.bytes)))
        self._batch_of = [(task, place) for task, batch in enumerate(self._batches) for place in range(len(batch))]
        self._batch = lru_cache(max(2, KEPT_BYTES // (self.bytes * max(map(len, self._batches)))))(self._load)

    def phases(self) -> Phases:
        """Return the phases that follow the survey."""
        return [
            *self.fitting.phases(),
            [Stage(f"summarise-{self.name}", len(self._batches), self._run, sum(self.seconds))],
        ]

    @property
    def model(self) -> Bundle:
        return self.fitting.model

    def key(self, k: int) -> str:
        """Return a hash of all that decides one sample's summary."""
        return digest(self.preparing.key(k), self.fitting.key)

    def summary(self, k: int, model: Bundle) -> Bundle:
        """Work out one sample's summary, with its counts of events used and dropped."""
        cloud, dropped, events = self.preparing.prepared(k)
        try:
            return summaries.summarise(self.spec, model, cloud) | {"counts": np.array([events, dropped])}
        except MeasureError as error:
            raise MeasureError(f"Cannot summarise '{self.members[k].name}'. {error}") from None

    def _run(self, task: int) -> Bundle:
        batch, cache = self._batches[task], self.context.cache
        entries = [(self.members[k].hash, self.key(k)) for k in batch]
        hits = cache.get(entries)
        found = [bundle.loads(hit) if hit else self.summary(k, self.model) for k, hit in zip(batch, hits, strict=True)]
        if cache.is_on:
            fresh = [(entry, summary) for entry, summary, hit in zip(entries, found, hits, strict=True) if not hit]
            small = [(entry, s) for entry, s in fresh if sum(array.nbytes for array in s.values()) <= MOST_CACHED_BYTES]
            cache.put([(*entry, bundle.dumps(summary)) for entry, summary in small])
        return bundle.pack(found) | {"cached": sum(map(bool, hits))}

    def _load(self, task: int) -> tuple[list[Bundle], int]:
        output = self.context.output(f"summarise-{self.name}", task)
        return bundle.unpack(output), output["cached"]

    def summaries(self, places: Iterable[int]) -> list[Bundle]:
        """Return finished summaries."""
        return [self._batch(task)[0][place] for task, place in (self._batch_of[k] for k in places)]

    @cached_property
    def _tally(self) -> tuple[list[list[int]], int]:
        counts, cached = [], 0
        for task in range(len(self._batches)):
            found, hits = self._batch(task)
            counts += [summary["counts"].tolist() for summary in found]
            cached += hits
        return counts, cached

    @property
    def cached(self) -> int:
        """How many summaries came from the cache."""
        return self._tally[1]

    def _warnings(self) -> list[Notice]:
        count = self.spec.count if isinstance(self.spec, Drawn) else np.inf
        drawn = (
            member.name for member, (events, _) in zip(self.members, self._tally[0], strict=True) if events > count
        )
        return notice_if(drawn, "events_drawn", f"A seeded draw of {count} events stands for each of")

    def result(self, shown: Sequence[int] | None = None) -> Bundle:
        """Return the fields that every result on summarised samples has."""
        result = self.preparing.result(self._tally[0], {"summary": self.fitting.resolved()}, shown)
        result["warnings"] += self._warnings()
        return result
