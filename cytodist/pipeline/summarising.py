"""Summarise a job's samples in batches, by way of the cache."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from cytodist import bundle, summaries
from cytodist.analysis.drift import channel_levels
from cytodist.analysis.noise import noise_floor
from cytodist.bundle import Bundle
from cytodist.errors import MeasureError
from cytodist.pipeline.fitting import Fitting
from cytodist.pipeline.model import Phases, Stage
from cytodist.pipeline.preparing import Preparing
from cytodist.pipeline.schedule import batches
from cytodist.prepare.steps import Prepared, Tally
from cytodist.specs.base import digest
from cytodist.specs.metrics import Emd, Metric
from cytodist.specs.summaries import Binning, Drawn, Summary
from cytodist.summaries.binning import uncut_channels
from cytodist.text.messages import Notice, notice_if
from cytodist.text.names import short_name

BATCH_BYTES = 16 * 2**20
KEPT_BYTES = 128 * 2**20
MAX_CACHED_BYTES = 2 * 2**20


class _Part(NamedTuple):
    """Some of the arrays in a sample's summary, which are cached together."""

    name: str
    """What is added to the summary's own cache key."""
    compute: Callable[[Prepared], Bundle]


class Summarising:
    """Each sample is prepared once for its summary and, where asked, its noise floor and its channels' levels.

    `metric` is what will compare the summaries, and `floor_seed` asks for the noise floor under it.
    """

    def __init__(
        self,
        preparing: Preparing,
        spec: Summary,
        metric: Metric | None = None,
        *,
        floor_seed: int | None = None,
        with_levels: bool = False,
        name: str = "summary",
    ) -> None:
        self.preparing, self.spec, self.metric, self.name = preparing, spec, metric, name
        self.context, self.members, self.channels = preparing.context, preparing.members, preparing.channels
        self.fitting = Fitting(preparing, spec, name)
        self.size = spec.size(max(member.events for member in self.members), self.channels)
        self.bytes = 8 * self.size * (1 if spec.form == "vector" else 2 + 2 * self.channels)
        each = 2e-8 + self.channels * (spec.FIT_SECONDS if spec.form == "own_bins" else spec.FIT_SECONDS / 30)
        each += {"marginals": 1e-8 * self.channels, "events": 3e-8}.get(spec.form, 0)
        events = np.array([member.events for member in self.members])
        self.seconds = np.add(preparing.seconds, each * events)
        """A rough time for each sample's summary alone."""
        self._parts, self._seconds = [_Part("", lambda prepared: self._summarise(prepared, self.model))], self.seconds
        self.has_floors = floor_seed is not None
        if metric and floor_seed is not None:
            self._parts.append(_Part(digest(metric, floor_seed)[:12], partial(self._floor, metric, floor_seed)))
            self._seconds = self._seconds + (each + 3e-8) * events + metric.pair_seconds(spec, self.size, self.channels)
        if with_levels:
            self._parts.append(_Part("levels", lambda prepared: channel_levels(prepared.cloud)))
            self._seconds = self._seconds + 2e-8 * self.channels * events
        self._batches = batches(self._seconds.tolist(), min(256, max(1, BATCH_BYTES // self.bytes)))
        self._batch_of = [(task, place) for task, batch in enumerate(self._batches) for place in range(len(batch))]
        self._batch = lru_cache(max(2, KEPT_BYTES // (self.bytes * max(map(len, self._batches)))))(self._load)

    def phases(self) -> Phases:
        """Return the phases that follow the survey."""
        return [
            *self.fitting.phases(),
            [Stage(f"summarise-{self.name}", len(self._batches), self._run, float(self._seconds.sum()))],
        ]

    @property
    def model(self) -> Bundle:
        return self.fitting.model

    def key(self, k: int) -> str:
        """Return a hash of all that decides one sample's summary."""
        return digest(self.preparing.key(k), self.fitting.key)

    def _summarise(self, prepared: Prepared, model: Bundle) -> Bundle:
        return summaries.summarise(self.spec, model, prepared.cloud) | {"counts": np.array(prepared.tally)}

    def _floor(self, metric: Metric, seed: int, prepared: Prepared) -> Bundle:
        return {"noise_floor": np.array([noise_floor(self.spec, metric, self.model, prepared.cloud, seed)])}

    def summary(self, k: int, model: Bundle) -> Bundle:
        """Work out one sample's summary on another model than the job's."""
        return self._summarise(self.preparing.prepared(k), model)

    def _compute(self, k: int, parts: Sequence[_Part]) -> list[Bundle]:
        prepared = self.preparing.prepared(k)
        try:
            return [part.compute(prepared) for part in parts]
        except MeasureError as error:
            raise MeasureError(f"Cannot summarise '{self.members[k].name}'. {error}") from None

    def _run(self, task: int) -> Bundle:
        batch, cache = self._batches[task], self.context.cache
        keys = {k: self.key(k) for k in batch}
        entries = {(k, part): (self.members[k].hash, keys[k] + part.name) for k in batch for part in self._parts}
        hits = dict(zip(entries, cache.get(list(entries.values())), strict=True))
        found = {place: bundle.loads(hit) for place, hit in hits.items() if hit}
        for k in batch:
            if missing := [part for part in self._parts if (k, part) not in found]:
                found |= {(k, part): arrays for part, arrays in zip(missing, self._compute(k, missing), strict=True)}
        if cache.is_on:
            small = [place for place, hit in hits.items() if not hit and bundle.size(found[place]) <= MAX_CACHED_BYTES]
            cache.put([(*entries[place], bundle.dumps(found[place])) for place in small])
        whole = [dict(ChainMap(*(found[k, part] for part in self._parts))) for k in batch]
        return bundle.pack(whole) | {"cached": sum(1 for k in batch if hits[k, self._parts[0]])}

    def _load(self, task: int) -> tuple[list[Bundle], int]:
        output = self.context.output(f"summarise-{self.name}", task)
        return bundle.unpack(output), output["cached"]

    def summaries(self, places: Iterable[int]) -> list[Bundle]:
        """Return finished summaries."""
        return [self._batch(task)[0][place] for task, place in (self._batch_of[k] for k in places)]

    @cached_property
    def _tally(self) -> tuple[list[Tally], list[float], int]:
        counts, floors, cached = [], [], 0
        for task in range(len(self._batches)):
            found, hits = self._batch(task)
            counts += [Tally(*summary["counts"].tolist()) for summary in found]
            floors += [float(summary["noise_floor"][0]) for summary in found if self.has_floors]
            cached += hits
        return counts, floors, cached

    @property
    def floors(self) -> list[float]:
        """Each sample's noise floor, if they were asked for."""
        return self._tally[1]

    @property
    def cached(self) -> int:
        """How many summaries came from the cache."""
        return self._tally[2]

    def _unseen_channels(self) -> list[int]:
        """Return the channels in which no change of a sample could change the result."""
        sees_centres = self.spec.has_own_centres and isinstance(self.metric, Emd | None)
        is_on_cuts = isinstance(self.spec, Binning) and self.spec.scope == "shared" and not sees_centres
        return uncut_channels(self.model).tolist() if is_on_cuts else []

    def _warnings(self, unseen: Sequence[int]) -> list[Notice]:
        count, recipe = self.spec.count if isinstance(self.spec, Drawn) else np.inf, self.preparing.recipe
        rows = zip(self.members, self._tally[0], strict=True)
        drawn = (member.name for member, (events, *_) in rows if min(events, self.preparing.depth or events) > count)
        unknown = (member.name for member, floor in zip(self.members, self.floors, strict=False) if not floor < np.inf)
        return [
            *notice_if(drawn, "events_drawn", f"A seeded draw of {count} events stands for each of"),
            *notice_if(
                unknown,
                "no_noise_floor",
                "The noise floor is null where a sample has one event, weights that are not counts, or halves whose "
                "distance is not finite",
            ),
            *notice_if(
                (short_name(recipe.names[c], recipe.markers[c]) for c in unseen),
                "uncut_channels",
                'Use emd with "center": "sample" to see every channel. As it is, a change goes unseen in the channels '
                "that the bins never cut",
            ),
        ]

    def result(self, shown: Sequence[int] | None = None) -> Bundle:
        """Return the fields that every result on summarised samples has."""
        result = self.preparing.result(self._tally[0], {"summary": self.fitting.resolved()}, shown)
        if self.has_floors:
            result["noise_floor"] = self.floors if shown is None else [self.floors[k] for k in shown]
        if unseen := self._unseen_channels():
            result["uncut_channels"] = [result["channels"][c] for c in unseen]
        result["warnings"] += self._warnings(unseen)
        return result
