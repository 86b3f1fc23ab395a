"""Decide from the metadata which samples each batch's curves are fitted on, and refuse designs that cannot work."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from cytodist.errors import PreparationError
from cytodist.metadata import as_text, value_of, values_of
from cytodist.sample import SampleInfo
from cytodist.specs.normalization import Normalize
from cytodist.text.json import to_json
from cytodist.text.messages import quoted

ANY_GROUP = ""
"""The group of a sample that is matched with all the others, whatever their value of `keep`."""


def _is_control(sample: SampleInfo, spec: Normalize) -> bool:
    wanted = (spec.controls or {}).items()
    return all(as_text(value_of(sample.metadata, key)) == as_text(value) for key, value in wanted)


def _unlinked(groups: Mapping[str, set[str]]) -> list[str]:
    """Return the batches that no chain of shared groups links to the largest set of linked batches."""
    parts: list[tuple[set[str], set[str]]] = []
    for batch, own in sorted(groups.items()):
        linked = [part for part in parts if part[1] & own]
        parts = [part for part in parts if not part[1] & own]
        parts.append(({batch}.union(*(part[0] for part in linked)), own.union(*(part[1] for part in linked))))
    largest = max((batches for batches, _ in parts), key=len)
    return sorted(groups.keys() - largest if len(largest) > 1 or len(parts) == 1 else groups)


def _check_linked(spec: Normalize, batches: Sequence[str], groups: Sequence[str | None]) -> None:
    of_batches: dict[str, set[str]] = defaultdict(set)
    for batch, group in zip(batches, groups, strict=True):
        of_batches[batch] |= set() if group is None else {group}
    new = of_batches.keys() - spec.curves.keys()
    known = {group for batch in of_batches.keys() - new for group in of_batches[batch]}
    if spec.target or spec.curves:
        known = {ANY_GROUP, *(spec.target.groups if spec.target else known)}
        confounded = sorted(batch for batch in new if not of_batches[batch] & known)
    else:
        confounded = _unlinked(of_batches)
    if confounded:
        raise PreparationError(
            f"The batches {quoted(confounded)} share no value of '{spec.keep}' with the others, so a batch effect "
            f"cannot be told from an effect of '{spec.keep}'. Name control tubes in prepare.normalize.controls, or "
            "leave those batches out."
        )


def groups_of(spec: Normalize, samples: Sequence[SampleInfo], batches: Sequence[str]) -> list[str | None]:
    """Return the group in which each sample is matched across batches, or None for a sample that is not a control."""
    new = set(batches) - spec.curves.keys()
    if spec.keep and not spec.curves and all(value_of(own.metadata, spec.keep) is None for own in samples):
        values_of(samples, spec.keep)  # This refuses the key, which is probably mistyped.
    if spec.controls:
        groups = [ANY_GROUP if _is_control(sample, spec) else None for sample in samples]
        if lacking := new - {batch for batch, group in zip(batches, groups, strict=True) if group is not None}:
            raise PreparationError(
                f"The batches {quoted(sorted(lacking))} have no control: none of their samples in this job has the "
                f"metadata {to_json(spec.controls).decode()}. Add their controls, or leave those batches out."
            )
        return groups
    if not spec.keep:
        return [ANY_GROUP] * len(samples)
    # A reference's queries need no value, since that may be the very thing to predict.
    values = [value_of(own.metadata, spec.keep) for own in samples] if spec.curves else values_of(samples, spec.keep)
    groups = [ANY_GROUP if value is None else as_text(value) for value in values]
    _check_linked(spec, batches, groups)
    return groups
