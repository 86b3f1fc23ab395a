"""Compare summaries in tiles of pairs, and put the tiles together into a matrix."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cytodist import metrics
from cytodist.metrics.pairs import PairDistances, Pairs, SparseParts
from cytodist.numeric.arrays import Floats, Ints
from cytodist.pipeline.cache import CacheKey
from cytodist.pipeline.estimates import COHORT_METRIC_SECONDS
from cytodist.pipeline.schedule import Stage, task_seconds
from cytodist.pipeline.stages.summarising import Summarising
from cytodist.results.distances import PairStats
from cytodist.specs.base import Form
from cytodist.specs.metrics import Emd, MetricSpec
from cytodist.summaries.summarised_sample import SummarisedSample
from cytodist.summaries.types import Model
from cytodist.text.json import digest

MAX_TILE_BYTES = 128 * 2**20
MAX_CACHED_PAIRS = 500_000
MAX_EXTRA_VALUES = 20_000_000
"""The most values in a metric's extra output, such as a matrix for each channel. A larger output is left out."""
_FLOAT = struct.Struct("<d")


class Tile(NamedTuple):
    """The pairs that one task compares: a rectangle of the matrix, or a triangle on its diagonal."""

    indexes: list[int]
    """The indexes of the samples in the tile's rows and columns."""
    firsts: Ints
    seconds: Ints
    """`firsts` and `seconds` hold the first and the second sample of each pair, as positions in `indexes`."""


class TileOutput(Struct):
    distances: PairDistances
    cached_pairs: int = 0


class DistanceMatrix(NamedTuple):
    values: Floats
    stats: PairStats
    by_channel: Floats | None
    """A matrix of distances for each channel. The last axis is the channel."""
    standard_errors: Floats | None
    sparse_parts: SparseParts | None


def _even_runs(indexes: range, max_length: int) -> list[range]:
    """Split a range into as few runs of at most `max_length` as possible, all of about the same length."""
    length = math.ceil(len(indexes) / math.ceil(len(indexes) / max_length))
    return [indexes[start : start + length] for start in range(0, len(indexes), length)]


class Comparing:
    """The stage that compares the samples in `rows` with those in `columns`, or with each other if there are none.

    `fetch` returns the summaries for a list of row or column indexes. By default, an index is that of one of the job's
    samples.
    """

    def __init__(
        self,
        summarising: Summarising,
        metric: MetricSpec,
        rows: range,
        columns: range | None = None,
        fetch: Callable[[Sequence[int]], list[SummarisedSample]] | None = None,
        label: str = "samples",
    ) -> None:
        self.summarising, self._metric, self._rows, self._columns = summarising, metric, rows, columns
        self._fetch, self._inputs = fetch or summarising.summarised, summarising.inputs
        self.pair_count = len(rows) * (len(rows) - 1) // 2 if columns is None else len(rows) * len(columns)
        side = self._tile_side()
        self._row_runs, self._column_runs = _even_runs(rows, side), _even_runs(columns or rows, side)
        runs = len(self._row_runs)
        tiles = runs * (runs + 1) // 2 if columns is None else runs * len(self._column_runs)
        total_seconds = self.pair_count * summarising.costs.pair_seconds(metric)
        total_seconds += COHORT_METRIC_SECONDS if metric.NEEDS_COHORT else 0
        self.stage = Stage(f"compare-{label}", TileOutput, tiles, self._run, total_seconds)

    def _tile_side(self) -> int:
        """Return how many samples a tile may have on each side, to fit into one task's time and memory."""
        costs, form = self.summarising.costs, self.summarising.spec.form
        if self._metric.NEEDS_COHORT:
            return len(self._rows)
        pair_seconds = costs.pair_seconds(self._metric)
        side = math.sqrt(task_seconds(self.pair_count * pair_seconds, self._inputs.min_task_seconds) / pair_seconds)
        # Each tile has a set-up cost for each of its samples, so avoid tiny tiles.
        if form in (Form.DENSITY, Form.CDF):
            side = max(side, 8)
        # A tile's vectors have a column for every bin that any of its samples fills.
        if form is Form.SHARED_BINS and costs.size > 8192:
            side = min(side, math.sqrt(MAX_TILE_BYTES / 32 / costs.size))
        return max(1, int(min(side, MAX_TILE_BYTES / 2 / costs.summary_bytes, 512)))

    def _tile(self, task: int) -> Tile:
        if self._columns is None:  # Tasks run through the upper triangle, column by column.
            j = (math.isqrt(8 * task + 1) - 1) // 2
            i = task - j * (j + 1) // 2
        else:
            i, j = divmod(task, len(self._column_runs))
        rows, columns = self._row_runs[i], self._column_runs[j]
        if rows == columns:
            firsts, seconds = np.triu_indices(len(rows), 1)
            return Tile(list(rows), firsts.copy(), seconds.copy())
        firsts, seconds = np.indices((len(rows), len(columns))).reshape(2, -1)
        return Tile([*rows, *columns], firsts, seconds + len(rows))

    def compare(self, samples: Sequence[SummarisedSample], firsts: Ints, seconds: Ints, model: Model) -> PairDistances:
        """Compare pairs of any samples that were summarised with this job's spec and the given model."""
        spec, channels = self.summarising.spec, self.summarising.costs.channels
        summaries, counts = [sample.summary for sample in samples], [sample.report.events for sample in samples]
        return metrics.compare(self._metric, Pairs(spec, model, channels, summaries, firsts, seconds, counts))

    @cached_property
    def _caches_pairs(self) -> bool:
        """Whether distances are cached. Only an EMD is worth it, and only if its bins do not depend on the cohort."""
        is_costly = isinstance(self._metric, Emd) and self.summarising.spec.form is not Form.MARGINALS
        is_reusable = not self.summarising.fitting.is_needed and self.pair_count <= MAX_CACHED_PAIRS
        return is_costly and is_reusable and self._inputs.cache.is_on

    def _cache_keys(self, tile: Tile) -> list[CacheKey]:
        """Return each pair's cache key, which is the same whichever of the two samples comes first."""
        metric = digest(self._metric)[:12]
        ends = [(self.summarising.samples[index].hash, self.summarising.key(index)[:16]) for index in tile.indexes]
        pairs = (sorted((ends[i], ends[j])) for i, j in zip(tile.firsts.tolist(), tile.seconds.tolist(), strict=True))
        return [CacheKey(owner, metric + first + second) for (owner, first), (_, second) in pairs]

    def _run(self, task: int) -> TileOutput:
        indexes, firsts, seconds = tile = self._tile(task)
        if not len(firsts):
            return TileOutput(PairDistances(np.empty(0)))
        if not self._caches_pairs:
            return TileOutput(self.compare(self._fetch(indexes), firsts, seconds, self.summarising.model))
        keys = self._cache_keys(tile)
        values = np.array([_FLOAT.unpack(hit)[0] if hit else np.nan for hit in self._inputs.cache.get(keys)])
        if len(missed := np.flatnonzero(np.isnan(values))):
            solved = self.compare(self._fetch(indexes), firsts[missed], seconds[missed], self.summarising.model)
            values[missed] = solved.values
            self._inputs.cache.put([(keys[pair], _FLOAT.pack(values[pair])) for pair in missed])
        return TileOutput(PairDistances(values), len(values) - len(missed))

    def _with_tile(self, whole: Floats | None, tile: Tile, values: Floats | None) -> Floats | None:
        """Write a tile's extra values, such as standard errors, into the array for the whole matrix, and return it.

        The array is made for the first tile that has such values. If it would be too large, the result is None.
        """
        if values is None:
            return whole
        if whole is None:
            shape = len(self._rows), len(self._columns or self._rows), *values.shape[1:]
            if math.prod(shape) > MAX_EXTRA_VALUES:
                return None
            whole = np.zeros(shape)
        self._write(whole, tile, values)
        return whole

    def _write(self, whole: Floats, tile: Tile, values: Floats) -> None:
        rows = np.take(tile.indexes, tile.firsts)
        columns = np.take(tile.indexes, tile.seconds) - (self._columns or self._rows).start
        whole[rows, columns] = values
        if self._columns is None:
            whole[columns, rows] = values

    def matrix(self) -> DistanceMatrix:
        """Put the finished tiles together."""
        values = np.zeros((len(self._rows), len(self._columns or self._rows)))
        by_channel = errors = sparse_parts = None
        cached = 0
        for task, output in enumerate(self._inputs.outputs.all(self.stage)):
            tile, distances = self._tile(task), output.distances
            self._write(values, tile, distances.values)
            by_channel = self._with_tile(by_channel, tile, distances.by_channel)
            errors = self._with_tile(errors, tile, distances.standard_errors)
            sparse_parts = distances.sparse_parts or sparse_parts
            cached += output.cached_pairs
        stats = PairStats(
            pairs_solved=self.pair_count - cached,
            pairs_cached=cached,
            pairs_reused=0,
            summaries_cached=self.summarising.cached_count,
        )
        return DistanceMatrix(values, stats, by_channel, errors, sparse_parts)
