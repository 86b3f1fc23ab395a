"""Match the samples that a caller passes, in any order, to the samples of an earlier result or library."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from cytodist.errors import InputError
from cytodist.io.sheet_matching import KnownSample, NameIndex, samples_named
from cytodist.metadata import as_text
from cytodist.results import Result
from cytodist.sample import Metadata, Sample, SampleInfo
from cytodist.text.messages import quoted
from cytodist.text.names import name_key

NAMING_KEYS = ("file", "filename", "file name", "name", "sample", "sample name", "sample id")
"""The keys under which a dictionary of metadata may name the sample that it is about."""
MetadataSource = Iterable[Sample | Mapping[str, object]] | Mapping[str, Mapping[str, object]]


def matching_ids(samples: Sequence[Sample], known: Sequence[SampleInfo], may_repeat: bool = False) -> list[str | None]:
    """Return, for each sample, the id of the known sample that holds the same data, or None.

    If several known samples hold that data, one with the same name is preferred, and then the first in order. Each id
    is given only once, unless `may_repeat` is true.
    """
    ids: list[str | None] = [None] * len(samples)
    keys: list[Callable[[Sample | SampleInfo], Hashable]] = [lambda one: (one.hash, one.name), lambda one: one.hash]
    for key in keys:
        taken, free = set(ids), defaultdict(list)
        for info in {info.id: info for info in known if info.id not in taken}.values():
            free[key(info)].append(info.id)
        for index, sample in enumerate(samples):
            if ids[index] is None and free[key(sample)]:
                ids[index] = free[key(sample)].pop(0)
    if not may_repeat:
        return ids
    by_data = {sample.hash: id for sample, id in zip(samples, ids, strict=True) if id}
    return [id or by_data.get(sample.hash) for sample, id in zip(samples, ids, strict=True)]


def _by_name(result: Result, named: Sequence[tuple[str, Metadata]]) -> dict[str, Metadata]:
    """Match names to rows as a sample sheet does. A row that several of the names could mean gets no metadata."""
    index = NameIndex(KnownSample(id, id, [name]) for id, name in zip(result.samples, result.names, strict=True))
    claims: dict[str, list[Metadata]] = defaultdict(list)
    for name, metadata in named:
        for id in samples_named(name, index.find):
            claims[id].append(metadata)
    return {id: found[0] for id, found in claims.items() if len(found) == 1}


def _of_samples(result: Result, known: Sequence[SampleInfo], samples: Sequence[Sample]) -> dict[str, Metadata]:
    by_data = {id: sample.metadata for id, sample in zip(matching_ids(samples, known), samples, strict=True) if id}
    return _by_name(result, [(sample.name, sample.metadata) for sample in samples]) | by_data


def _of_dictionaries(result: Result, rows: Sequence[Metadata]) -> dict[str, Metadata]:
    """Match dictionaries to rows by a key whose values name at least half of the samples, or else by position."""
    keys = (key for key in rows[0] if name_key(key) in NAMING_KEYS)
    best = max((_by_name(result, [(as_text(row.get(key)), row) for row in rows]) for key in keys), key=len, default={})
    if 2 * len(best) >= len(set(result.samples)):
        return best
    if len(rows) != len(result.samples):
        raise InputError(
            f"The result has {len(result.samples):,} rows, but there are {len(rows):,} dictionaries of metadata. "
            "Give one for each row in order, or give each the sample's 'name'."
        )
    return dict(zip(result.samples, rows, strict=True))


def metadata_by_id(result: Result, known: Sequence[SampleInfo], given: MetadataSource) -> dict[str, Metadata]:
    """Return the metadata of each sample of a result, under the sample's id.

    `given` holds samples, or dictionaries, or a mapping from ids or names to dictionaries. `known` lists the result's
    samples with their hashes, and is empty if the hashes are not available.
    """
    items = list(given.values() if isinstance(given, Mapping) else given)
    samples = [item for item in items if isinstance(item, Sample) and not isinstance(given, Mapping)]
    rows = [dict(item) for item in items if isinstance(item, Mapping)]
    if len(items) not in (len(samples), len(rows)):
        raise InputError(
            "Metadata must come from samples, from dictionaries, or from a mapping of names to "
            'dictionaries. For a data frame, pass its to_dict("records").'
        )
    if isinstance(given, Mapping):
        named = list(zip(map(str, given), rows, strict=True))
        found = _by_name(result, named) | dict(named)
    elif samples:
        found = _of_samples(result, known, samples)
    else:
        found = _of_dictionaries(result, rows) if rows else {id: {} for id in result.samples}
    if missing := [name for id, name in zip(result.samples, result.names, strict=True) if id not in found]:
        raise InputError(f"The result has rows for {quoted(missing)}, but none of the samples given is one of them.")
    return found
