"""Recognise the samples of an earlier result or library, in whatever order a program hands them in."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from cytodist.errors import InputError
from cytodist.io.files import match_key
from cytodist.metadata import as_text
from cytodist.results import Result
from cytodist.sample import Metadata, Sample, SampleInfo
from cytodist.text.messages import quoted
from cytodist.text.names import name_key

NAMING_KEYS = ("file", "filename", "file name", "name", "sample", "sample name", "sample id")
"""A dictionary of metadata may say under one of these which sample it is about."""


def matching_ids(
    samples: Sequence[Sample], members: Sequence[SampleInfo], may_repeat: bool = False
) -> list[str | None]:
    """Return the id that each sample has among the members, or None. It must hold the same data.

    Where several members hold that data, the name decides, and then the order. Unless `may_repeat`, each member is
    given to one sample only.
    """
    ids: list[str | None] = [None] * len(samples)
    keys: list[Callable[[Sample | SampleInfo], Hashable]] = [lambda one: (one.hash, one.name), lambda one: one.hash]
    for key in keys:
        taken, free = set(ids), defaultdict(list)
        for member in {member.id: member for member in members if member.id not in taken}.values():
            free[key(member)].append(member.id)
        ids = [id or (free[key(s)].pop(0) if free[key(s)] else None) for id, s in zip(ids, samples, strict=True)]
    by_data = {sample.hash: id for sample, id in zip(samples, ids, strict=True) if id}
    return [id or by_data.get(sample.hash) for sample, id in zip(samples, ids, strict=True)] if may_repeat else ids


def _by_name(result: Result, named: Sequence[tuple[str, Metadata]]) -> dict[str, Metadata]:
    """Match by name, without regard to folders, extensions and case. A name that could mean two matches none."""
    found: dict[str, list[Metadata]] = defaultdict(list)
    for name, metadata in named:
        found[match_key(name)].append(metadata)
    rows = zip(result["samples"], map(match_key, result["names"]), strict=True)
    return {id: found[name][0] for id, name in rows if len(found[name]) == 1}


def _of_samples(result: Result, samples: Sequence[Sample]) -> dict[str, Metadata]:
    ids = matching_ids(samples, result.library.members if result.library else [])
    by_data = {id: sample.metadata for id, sample in zip(ids, samples, strict=True) if id}
    return _by_name(result, [(sample.name, sample.metadata) for sample in samples]) | by_data


def _of_dictionaries(result: Result, rows: Sequence[Metadata]) -> dict[str, Metadata]:
    keys = (key for key in rows[0] if name_key(key) in NAMING_KEYS)
    matches = [_by_name(result, [(as_text(row.get(key)), row) for row in rows]) for key in keys]
    for found in sorted(matches, key=len, reverse=True):
        if 2 * len(found) >= len(set(result["samples"])):  # The key names the samples, and any other row is a slip.
            return found
    if len(rows) != len(result["samples"]):
        raise InputError(
            f"The matrix has {len(result['samples']):,} rows, but there are {len(rows):,} dictionaries of metadata. "
            "Give one for each row in order, or give each the sample's 'name'."
        )
    return dict(zip(result["samples"], rows, strict=True))


def metadata_by_id(result: Result, given: Iterable[Sample | Metadata] | Mapping[str, Metadata]) -> dict[str, Metadata]:
    """Find the metadata of each row of a matrix: in samples, in dictionaries, or in a mapping from ids or names."""
    items = list(given.values() if isinstance(given, Mapping) else given)
    samples = [item for item in items if isinstance(item, Sample) and not isinstance(given, Mapping)]
    rows = [dict(item) for item in items if isinstance(item, Mapping)]
    if len(items) not in (len(samples), len(rows)):
        raise InputError(
            "An analysis takes its metadata from samples, from dictionaries, or from a mapping of names to "
            'dictionaries. For a data frame, pass its to_dict("records").'
        )
    if isinstance(given, Mapping):
        found = _by_name(result, list(zip(map(str, given), rows, strict=True))) | dict(zip(given, rows, strict=True))
    elif samples:
        found = _of_samples(result, samples)
    else:
        found = _of_dictionaries(result, rows) if rows else {id: {} for id in result["samples"]}
    if missing := [name for id, name in zip(result["samples"], result["names"], strict=True) if id not in found]:
        raise InputError(f"The matrix has rows for {quoted(missing)}, but none of the samples given is one of them.")
    return found
