"""Compare summaries in tiles of pairs, and put the tiles together."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from cytodist import metrics
from cytodist.bundle import Bundle
from cytodist.metrics.pairs import Pairs
from cytodist.numeric.arrays import Floats, Ints
from cytodist.pipeline.model import Stage
from cytodist.pipeline.schedule import task_seconds
from cytodist.pipeline.summarising import Summarising
from cytodist.specs.base import digest
from cytodist.specs.metrics import Emd, Metric

TILE_BYTES = 128 * 2**20
MAX_CACHED_PAIRS = 500_000
MAX_EXTRA_VALUES = 20_000_000
"""A metric's further output, such as a matrix for each channel, is left out of a result past this size."""


def _cuts(places: range, edge: int) -> list[range]:
    edge = math.ceil(len(places) / math.ceil(len(places) / edge))
    return [places[start : start + edge] for start in range(0, len(places), edge)]


class Comparing:
    """Compares `rows` with `columns`, or with themselves. Both are places in what `fetch` gives summaries for."""

    def __init__(
        self,
        summarising: Summarising,
        metric: Metric,
        rows: range,
        columns: range | None = None,
        fetch: Callable[[Sequence[int]], list[Bundle]] | None = None,
        name: str = "compare",
    ) -> None:
        self.summarising, self.metric, self.rows, self.columns, self.name = summarising, metric, rows, columns, name
        self.fetch, self.context = fetch or summarising.summaries, summarising.context
        self.pairs = len(rows) * (len(rows) - 1) // 2 if columns is None else len(rows) * len(columns)
        form, size = summarising.spec.form, summarising.size
        self.pair_seconds = metric.pair_seconds(summarising.spec, size, summarising.channels)
        edge = math.sqrt(task_seconds(self.pairs * self.pair_seconds) / self.pair_seconds)
        edge = max(edge, 8) if form in ("density", "cdf") else edge  # Each tile works on each of its samples first.
        spread = math.sqrt(TILE_BYTES / 32 / size) if form == "shared_bins" and size > 8192 else 512
        edge = max(1, int(min(edge, TILE_BYTES / 2 / summarising.bytes, spread)))
        self._row_cuts = [rows] if metric.NEEDS_COHORT else _cuts(rows, edge)
        self._column_cuts = (
            self._row_cuts if columns is None else [columns] if metric.NEEDS_COHORT else _cuts(columns, edge)
        )
        count = len(self._row_cuts)
        self._tiles = count * (count + 1) // 2 if columns is None else count * len(self._column_cuts)
        stable = not summarising.fitting.is_needed and isinstance(metric, Emd) and form != "marginals"
        self._caches = stable and self.context.cache.is_on and self.pairs <= MAX_CACHED_PAIRS

    def stage(self) -> Stage:
        return Stage(self.name, self._tiles, self._run, self.pairs * self.pair_seconds + self.metric.NEEDS_COHORT)

    def _tile(self, task: int) -> tuple[list[int], Ints, Ints]:
        """Return the places that a tile touches, and each pair's two ends among them."""
        if self.columns is None:
            j = (math.isqrt(8 * task + 1) - 1) // 2
            i = task - j * (j + 1) // 2
        else:
            i, j = divmod(task, len(self._column_cuts))
        rows, columns = self._row_cuts[i], self._column_cuts[j]
        if rows == columns:
            firsts, seconds = np.triu_indices(len(rows), 1)
            return list(rows), firsts.copy(), seconds.copy()
        firsts, seconds = np.indices((len(rows), len(columns))).reshape(2, -1)
        return [*rows, *columns], firsts, seconds + len(rows)

    def compare(self, summaries: Sequence[Bundle], firsts: Ints, seconds: Ints, model: Bundle | None = None) -> Bundle:
        """Compare pairs of any summaries of this job's kind."""
        source = self.summarising
        return metrics.compare(
            self.metric, Pairs(source.spec, model or source.model, source.channels, summaries, firsts, seconds)
        )

    @cached_property
    def _key(self) -> str:
        return digest(self.metric)[:12]

    def _entries(self, places: list[int], firsts: Ints, seconds: Ints) -> list[tuple[str, str]]:
        """Name each pair in the cache, the same way whichever sample comes first."""
        ends = [(self.summarising.members[k].hash, self.summarising.key(k)[:16]) for k in places]
        pairs = (sorted((ends[i], ends[j])) for i, j in zip(firsts.tolist(), seconds.tolist(), strict=True))
        return [(owner, self._key + own + other) for (owner, own), (_, other) in pairs]

    def _run(self, task: int) -> Bundle:
        places, firsts, seconds = self._tile(task)
        if not len(firsts):
            return {"values": np.empty(0), "cached": 0}
        if not self._caches:
            return self.compare(self.fetch(places), firsts, seconds) | {"cached": 0}
        entries = self._entries(places, firsts, seconds)
        values = np.array([struct.unpack("<d", hit)[0] if hit else np.nan for hit in self.context.cache.get(entries)])
        missed = np.flatnonzero(np.isnan(values))
        if len(missed):
            values[missed] = self.compare(self.fetch(places), firsts[missed], seconds[missed])["values"]
            self.context.cache.put([(*entries[k], struct.pack("<d", values[k])) for k in missed])
        return {"values": values, "cached": len(values) - len(missed)}

    def assemble(self) -> Bundle:
        """Return `matrix`, `stats`, and whatever else the metric gave, with arrays shaped like the matrix."""
        shape = len(self.rows), len(self.columns or self.rows)
        whole: dict[str, Floats] = {"values": np.zeros(shape)}
        rest, cached = {}, 0
        for task in range(self._tiles):
            places, firsts, seconds = self._tile(task)
            output = dict(self.context.output(self.name, task))
            rows, columns = np.take(places, firsts), np.take(places, seconds) - (self.columns or self.rows).start
            cached += output.pop("cached")
            for name, values in output.items():
                if not isinstance(values, np.ndarray):
                    rest[name] = values
                elif name == "values" or math.prod(shape + values.shape[1:]) <= MAX_EXTRA_VALUES:
                    if name not in whole:
                        whole[name] = np.zeros(shape + values.shape[1:])
                    whole[name][rows, columns] = values
                    if self.columns is None:
                        whole[name][columns, rows] = values
        stats = {
            "pairs_solved": self.pairs - cached,
            "pairs_cached": cached,
            "pairs_reused": 0,
            "summaries_cached": self.summarising.cached,
        }
        return {"matrix": whole.pop("values"), "stats": stats} | whole | rest
