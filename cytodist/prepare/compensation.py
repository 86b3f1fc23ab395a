"""Decide which spillover matrix a sample needs, if any. No sample is compensated twice."""

from collections import defaultdict
from typing import Any

import numpy as np

from cytodist.errors import PreparationError
from cytodist.prepare.matching import Panel
from cytodist.prepare.scale import signals
from cytodist.prepare.transforms import Scales
from cytodist.sample import Header, Spillover
from cytodist.specs.base import Spec
from cytodist.specs.prepare import Matrix, MatrixTable, Prepare
from cytodist.text.messages import Notice, notice_if, quoted
from cytodist.text.names import is_compensated, name_key

WAY_OUT = 'Give a matrix in prepare.compensation, or set it to "none".'


class Unmixing(Spec):
    """The spillover between some of a sample's columns."""

    columns: list[int]
    matrix: list[list[float]]
    is_checked: bool = False
    """Whether the events are first searched for signs that they are compensated already."""


def _as_matrix(given: Matrix | MatrixTable) -> Matrix:
    """Read a matrix that was given as a table."""
    if isinstance(given, Matrix):
        return given
    from cytodist.io.files import reading
    from cytodist.io.spillover import read_spillover

    with reading("prepare.compensation.table"):
        return Matrix.model_construct(**read_spillover(given.table.encode(errors="replace")).model_dump())


def _columns(panel: Panel, names: list[str]) -> list[int | None]:
    """Prefer the file's own spelling, and a compensated twin to that."""
    alike = defaultdict(list)
    for k, channel in enumerate(panel.channels):
        alike[name_key(channel.name)].append((not is_compensated(channel.name), channel.name, k))
    ranked = ([(raw, own != name, k) for raw, own, k in alike[name_key(name)]] for name in names)
    return [min(found)[2] if found else panel.find(name) for name, found in zip(names, ranked, strict=True)]


def _unmixing(
    panel: Panel, spillover: Spillover | Matrix, used: set[int], transformed: set[int], is_checked: bool
) -> Unmixing | None:
    """Match a matrix to a sample's columns. None if it is applied already, or touches none of those used."""
    found = _columns(panel, spillover.channels)
    columns = [column for column in found if column is not None]
    compensated = any(is_compensated(panel.channels[column].name) for column in columns or used)
    if compensated or (columns and (not used & set(columns) or 2 * len(transformed & set(columns)) >= len(columns))):
        return None
    whose = f"The spillover matrix {'given for' if isinstance(spillover, Matrix) else 'of'} '{panel.sample}'"
    if not spillover.matrix:
        raise PreparationError(f"{whose} is damaged. {WAY_OUT}")
    matrix = np.array(spillover.matrix)
    present = np.array([column is not None for column in found])
    if matrix[np.ix_(~present, present)].any() or not columns:
        missing = quoted(name for name, there in zip(spillover.channels, present, strict=True) if not there)
        raise PreparationError(f"{whose} needs {missing}, which the sample does not have. {WAY_OUT}")
    matrix = matrix[np.ix_(present, present)]
    if len(set(columns)) < len(columns):
        raise PreparationError(f"{whose} names a channel twice. {WAY_OUT}")
    with np.errstate(all="ignore"):
        if not np.linalg.cond(matrix) < 1e10 or np.abs(matrix).max() < 1e-6:
            raise PreparationError(f"{whose} is singular, so it cannot be undone. {WAY_OUT}")
    return Unmixing(columns=columns, matrix=matrix.tolist(), is_checked=is_checked)


def _are_raw_counts(header: Header) -> bool:
    """Compensation leaves fractions and negative values, so a sample with neither has had none."""
    return all(channel.profile.whole and channel.profile.low >= 0 for channel in signals(header))


def _content(spillover: Spillover | Matrix) -> tuple[Any, ...]:
    return *spillover.channels, *map(tuple, spillover.matrix)


class Compensator:
    """Finds each sample's unmixing, and sums up what was done."""

    def __init__(self, spec: Prepare, scales: Scales) -> None:
        self.asked = spec.compensation if isinstance(spec.compensation, str) else _as_matrix(spec.compensation)
        self.scales = scales
        self.checks = spec.check_compensation
        self.known: dict[Any, Unmixing | None] = {}
        self.applied: dict[Any, Spillover | Matrix] = {}
        self.skipped: list[str] = []
        self.lacking: list[str] = []

    def unmixing(self, k: int, panel: Panel, used: set[int]) -> Unmixing | None:
        name, own = self.scales.names[k], self.scales.headers[k].spillover
        spillover = self.asked if isinstance(self.asked, Matrix) else None if self.asked == "none" else own
        is_done = self.scales.is_transformed(k)
        result = None
        if spillover and not (own and is_done):
            done = self.scales.transformed_columns(k)
            is_checked = self.checks and not _are_raw_counts(self.scales.headers[k])
            key = id(panel), _content(spillover), frozenset(used), frozenset(done), is_checked
            if key not in self.known:
                panel.sample = name
                self.known[key] = _unmixing(panel, spillover, used, done, is_checked)
            result = self.known[key]
        if result is None:
            (self.skipped if spillover else self.lacking).append(name)
        elif spillover:
            self.applied[_content(spillover)] = spillover
        return result

    def resolved(self) -> object:
        """One matrix if every sample had it applied, else whether any had its own."""
        if not self.applied:
            return "none"
        if isinstance(self.asked, Matrix) or (len(self.applied) == 1 and not self.skipped + self.lacking):
            return Matrix.model_construct(**dict(next(iter(self.applied.values()))))
        return "file"

    def warnings(self) -> list[Notice]:
        done = "The spillover matrix was not applied where the names or values show that it has been, or is not needed"
        lacking = "These samples have no spillover matrix, while the others were compensated"
        unused = (
            "These samples hold compensation values that were not applied, since the instrument may have applied them"
        )
        with_unused = zip(self.scales.names, self.scales.headers, strict=True) if self.asked in ("auto", "file") else ()
        return [
            *notice_if(self.skipped, "already_compensated", done),
            *notice_if(self.lacking if self.applied else [], "compensation_differs", lacking),
            *notice_if(
                (f"{n} ({h.unused_matrix})" for n, h in with_unused if h.unused_matrix), "matrix_not_applied", unused
            ),
        ]
