"""Resolve a job's preparation from its samples' headers, so that a bad request fails at once."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from cytodist.errors import PreparationError
from cytodist.prepare.compensation import Compensator
from cytodist.prepare.gates import BoundGate, GateFiles, bind_gate, check_labels
from cytodist.prepare.labelling import PanelLabels
from cytodist.prepare.matching import Panel, Selection, select
from cytodist.prepare.quality import acquisition_warnings
from cytodist.prepare.steps import Steps
from cytodist.prepare.thresholds import given_levels, groups_of
from cytodist.prepare.transforms import Scales, choose
from cytodist.sample import Header, SampleInfo
from cytodist.specs.prepare import Auto, Prepare, Standardizing, Transform
from cytodist.text.messages import Notice, quoted

T = TypeVar("T")


class DescribedSample(NamedTuple):
    """A sample, without its events."""

    member: SampleInfo
    header: Header
    file: str | None = None


class Recipe(BaseModel):
    """A job's preparation. Only `standardize: true` and automatic thresholds still wait for the events."""

    spec: Prepare
    names: list[str]
    markers: list[str | None]
    left_out: dict[str, str]
    """Each unused channel's kind."""
    is_linear: bool
    """Whether the transform was chosen for linear intensities."""
    is_mass: bool
    is_boolean: bool
    """Whether the values are 0 and 1 as they stand."""
    warnings: list[Notice]
    steps: list[Steps]
    """The distinct ones."""
    steps_of: list[int]
    """Each sample's place in `steps`."""


def _panels(samples: Sequence[DescribedSample], aliases: Mapping[str, str]) -> tuple[list[Panel], list[int]]:
    """Return the distinct panels, and each sample's place among them."""
    places: dict[Any, int] = {}
    panels: list[Panel] = []
    of = []
    for member, header, _ in samples:
        layout = tuple((channel.name, channel.marker, channel.kind) for channel in header.channels)
        if places.setdefault(layout, len(panels)) == len(panels):
            panels.append(Panel(member.name, header.channels, aliases))
        of.append(places[layout])
    return panels, of


def _per_channel(given: Mapping[str, T], panels: list[Panel], selection: Selection, field: str) -> dict[int, T]:
    """Key a setting by the place of each of the job's channels, in place of the names typed."""
    settings = {}
    for name, setting in given.items():
        found = [(panel.find(name), row) for panel, row in zip(panels, selection.columns, strict=True)]
        if name in selection.labels:
            settings[selection.labels.index(name)] = setting
        elif all(column is None for column, _ in found):
            raise PreparationError(f"prepare.{field} names '{name}', which is no channel. {panels[0].listing()}")
        else:
            settings |= {row.index(column): setting for column, row in found if column is not None and column in row}
    return settings


def _asked_transforms(spec: Prepare, panels: list[Panel], selection: Selection) -> list[Transform | Auto]:
    if not isinstance(spec.transform, dict):
        return [spec.transform] * len(selection.labels)
    given = _per_channel(spec.transform, panels, selection, "transform")
    return [given.get(place, "auto") for place in range(len(selection.labels))]


def _standardizing(spec: Prepare, panels: list[Panel], selection: Selection) -> tuple[list[float], list[float]] | None:
    if not isinstance(spec.standardize, Standardizing):
        return None
    mean = _per_channel(spec.standardize.mean, panels, selection, "standardize")
    spread = _per_channel(spec.standardize.spread, panels, selection, "standardize")
    if missing := [label for k, label in enumerate(selection.labels) if k not in mean or k not in spread]:
        raise PreparationError(f"prepare.standardize needs a mean and a spread for {quoted(missing)}.")
    return [mean[k] for k in sorted(mean)], [spread[k] for k in sorted(spread)]


def _is_boolean(header: Header, columns: Sequence[int | None]) -> bool:
    profiles = (header.channels[column].profile for column in columns if column is not None)
    return all(profile.whole and profile.lowest >= 0 and profile.highest <= 1 for profile in profiles)


def resolve(
    spec: Prepare,
    samples: Sequence[DescribedSample],
    gate_files: GateFiles,
    may_be_missing: bool = False,
    by_marker: bool = False,
) -> Recipe:
    """Settle the channels, compensation, transforms, gates and given thresholds of a job.

    With `may_be_missing` a sample can lack some channels. With `by_marker` a channel is its
    marker, whichever detector carries it.
    """
    if spec.panel:
        labelling = PanelLabels(spec.panel)
        samples = [sample._replace(header=labelling.apply(sample.header)) for sample in samples]
        if spec.channels is None or any("*" in label for label in spec.channels):
            labelling.check_all_found(samples[0].header)
    members, headers = [sample.member for sample in samples], [sample.header for sample in samples]
    panels, panel_of = _panels(samples, spec.aliases)
    selection = select(panels, spec.channels, may_be_missing, by_marker)
    columns = [selection.columns[place] for place in panel_of]
    scales = Scales([member.name for member in members], headers)
    groups = [] if spec.thresholds is None else groups_of(spec.thresholds, members)
    levels = [
        given_levels(spec.thresholds, members[k], group, panels[panel_of[k]], columns[k])
        for k, group in enumerate(groups)
        if spec.thresholds is not None
    ]
    asked = _asked_transforms(spec, panels, selection)
    if levels and not any(None in row for row in levels):
        asked = ["none"] * len(asked)  # Given thresholds are in the file's units, so no transform changes them.
    chosen = choose(scales, selection.labels, list(zip(*columns, strict=True)), asked)
    standardizing = _standardizing(spec, panels, selection)
    compensator = Compensator(spec, scales)
    distinct: dict[Any, int] = {}
    steps: list[Steps] = []
    steps_of, gates = [], list[BoundGate]()
    for k, sample in enumerate(samples):
        panel, gate = panels[panel_of[k]], None
        if spec.gate:
            known_as = [sample.member.name, *filter(None, [sample.file])]
            gates.append(gate := bind_gate(spec.gate, panel, sample.header, known_as, gate_files))
        used = {column for column in columns[k] if column is not None} | set(gate.columns.values() if gate else ())
        unmixed, thresholds = compensator.unmixing(k, panel, used), levels[k] if levels else None
        limit = (
            scales.limit(k, used | set(unmixed.columns if unmixed else ()), chosen)
            if spec.impossible == "drop"
            else None
        )
        key = panel_of[k], id(unmixed), gate and gate.model_dump_json(), repr(thresholds), limit
        if distinct.setdefault(key, len(steps)) == len(steps):
            steps.append(
                Steps(
                    columns=columns[k],
                    limit=limit,
                    unmixing=unmixed,
                    gate=gate,
                    transforms=chosen,
                    thresholds=thresholds,
                    standardizing=standardizing,
                )
            )
        steps_of.append(distinct[key])
    if spec.gate:
        check_labels(spec.gate, gates)
    transform = chosen[0] if len(set(chosen)) == 1 else dict(zip(selection.labels, chosen, strict=True))
    settled = {"channels": selection.labels, "compensation": compensator.resolved(), "transform": transform}
    left_out = {
        channel.name: channel.kind
        for panel, row in zip(panels, selection.columns, strict=True)
        for column, channel in enumerate(panel.channels)
        if column not in row
    }
    return Recipe(
        spec=spec.model_copy(update=settled),
        names=selection.names,
        markers=selection.markers,
        left_out=left_out,
        is_linear=any(old == "auto" and new != "none" for old, new in zip(asked, chosen, strict=True)),
        is_mass=scales.job.is_mass,
        is_boolean=all(_is_boolean(header, row) for header, row in zip(headers, columns, strict=True)),
        warnings=selection.warnings
        + compensator.warnings()
        + acquisition_warnings(members, headers, selection.names, columns),
        steps=steps,
        steps_of=steps_of,
    )
