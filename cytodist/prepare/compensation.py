"""The step that undoes spillover. No sample is compensated twice."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Literal, Self

import numpy as np

from cytodist.errors import PreparationError
from cytodist.io.files import reading
from cytodist.prepare.cohort import Cohort
from cytodist.prepare.matching import SampleChannels
from cytodist.prepare.scale import signals
from cytodist.prepare.spillover import ColumnSpillover
from cytodist.prepare.step import Block, Operation, PerSample, PreparationReport, RawSample, Step
from cytodist.sample import Header, Spillover
from cytodist.specs.prepare import Matrix, MatrixTable, Prepare
from cytodist.text.messages import Notice, quoted, warn_about
from cytodist.text.names import is_compensated, name_key

WAY_OUT = 'Give a matrix in prepare.compensation, or set it to "none".'
NO_SPILL = "no_spill"
"""The code in `PreparationReport.skipped` for a sample whose events show that it is compensated already."""


def _requested_matrix(spec: Prepare) -> Matrix | None:
    """Return the matrix that the request gives, as numbers or as a table."""
    if isinstance(spec.compensation, MatrixTable):
        from cytodist.io.spillover import read_spillover  # Polars is slow to import.

        with reading("prepare.compensation.table"):
            return _as_spec(read_spillover(spec.compensation.table.encode(errors="replace")))
    return spec.compensation if isinstance(spec.compensation, Matrix) else None


def _as_spec(spillover: Spillover | Matrix) -> Matrix:
    return Matrix.model_construct(channels=spillover.channels, matrix=spillover.matrix)


def _content(spillover: Spillover | Matrix) -> Hashable:
    return *spillover.channels, *map(tuple, spillover.matrix)


def _matrix_columns(channels: SampleChannels, names: list[str]) -> list[int | None]:
    """Return the sample's column for each channel that a matrix names, or None where the sample lacks the channel.

    If several columns fit, one that is named as compensated is preferred, and then one with the exact spelling.
    """
    alike = defaultdict(list)
    for column, channel in enumerate(channels.channels):
        alike[name_key(channel.name)].append(column)

    def preference(column: int, name: str) -> tuple[bool, bool]:
        own = channels.channels[column].name
        return not is_compensated(own), own != name

    def find(name: str) -> int | None:
        candidates = alike[name_key(name)]
        return min(candidates, key=lambda column: preference(column, name)) if candidates else channels.find(name)

    return list(map(find, names))


def _are_raw_counts(header: Header) -> bool:
    """Tell whether a sample's signals are all whole numbers with no negatives.

    Compensation produces fractions and negative values, so such a sample has not been compensated.
    """
    return all(channel.profile.whole and channel.profile.low >= 0 for channel in signals(header))


def _usable_part(spillover: Spillover | Matrix, found: Sequence[int | None], sample: str) -> list[list[float]]:
    """Return the part of the matrix for the channels that the sample has. Refuse a matrix that cannot be applied."""
    whose = f"The spillover matrix {'given for' if isinstance(spillover, Matrix) else 'of'} '{sample}'"
    if not spillover.matrix:
        raise PreparationError(f"{whose} is damaged. {WAY_OUT}")
    matrix, is_present = np.array(spillover.matrix), np.array([column is not None for column in found])
    if matrix[np.ix_(~is_present, is_present)].any() or not is_present.any():
        missing = quoted(name for name, column in zip(spillover.channels, found, strict=True) if column is None)
        raise PreparationError(f"{whose} needs {missing}, which the sample does not have. {WAY_OUT}")
    matrix = matrix[np.ix_(is_present, is_present)]
    if len(set(found) - {None}) < len(matrix):
        raise PreparationError(f"{whose} names a channel twice. {WAY_OUT}")
    with np.errstate(all="ignore"):
        if not np.linalg.cond(matrix) < 1e10 or np.abs(matrix).max() < 1e-6:
            raise PreparationError(f"{whose} is singular, so it cannot be undone. {WAY_OUT}")
    return list(matrix.tolist())


class _Matcher:
    """Matches spillover matrices to samples' columns. Samples with the same channels and matrix share one result."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self._known: dict[Hashable, ColumnSpillover | None] = {}

    def match(self, spillover: Spillover | Matrix, index: int) -> ColumnSpillover | None:
        """Match a matrix to the columns of the sample at `index`, or return None if it should not be applied.

        A matrix is not applied if the channels are named as compensated, if the values are transformed already, or if
        the matrix covers none of the columns that the job uses.
        """
        cohort, header = self.cohort, self.cohort.headers[index]
        if header.spillover and cohort.scale.is_transformed(index):
            return None
        channels, used = cohort.channels[index], frozenset(cohort.used_columns[index])
        transformed = frozenset(cohort.scale.transformed_columns(index))
        is_checked = cohort.spec.check_compensation and not _are_raw_counts(header)
        key = id(channels), _content(spillover), used, transformed, is_checked
        if key not in self._known:
            found = _matrix_columns(channels, spillover.channels)
            columns = [column for column in found if column is not None]
            is_named_compensated = any(is_compensated(header.channels[column].name) for column in columns or used)
            is_mostly_transformed = 2 * len(transformed.intersection(columns)) >= len(columns)
            if is_named_compensated or (columns and (used.isdisjoint(columns) or is_mostly_transformed)):
                self._known[key] = None
            else:
                matrix = _usable_part(spillover, found, cohort.names[index])
                self._known[key] = ColumnSpillover(columns=columns, matrix=matrix, is_checked=is_checked)
        return self._known[key]


def _header_warnings(
    cohort: Cohort, offered: Sequence[Spillover | Matrix | None], matched: Sequence[ColumnSpillover | None]
) -> list[Notice]:
    rows = list(zip(cohort.names, cohort.headers, offered, matched, strict=True))
    uses_files = cohort.spec.compensation in ("auto", "file")
    return [
        *warn_about(
            (name for name, _, matrix, match in rows if matrix and not match),
            "already_compensated",
            "The spillover matrix was not applied to these samples, because their channel names or values show that "
            "they are compensated already, or because the job does not need the matrix",
        ),
        *warn_about(
            (name for name, _, matrix, _ in rows if not matrix) if any(matched) else (),
            "compensation_differs",
            "These samples have no spillover matrix, while the others were compensated",
        ),
        *warn_about(
            (f"{name} ({header.unused_matrix})" for name, header, _, _ in rows if uses_files and header.unused_matrix),
            "matrix_not_applied",
            "These samples hold compensation values that were not applied, since the instrument may have applied them",
        ),
    ]


def was_found_compensated(report: PreparationReport) -> bool:
    """Tell whether a sample's matrix was skipped because its events show no spillover."""
    return NO_SPILL in report.skipped


class CompensationStep(Step, frozen=True):
    name: Literal["compensation"] = "compensation"
    spillovers: PerSample[ColumnSpillover | None]
    choice: Literal["none", "file"] | Matrix
    """The value of `compensation` in the resolved spec.

    The value is "none" if no matrix is applied. It is the matrix itself if the request gave one, or if all samples use
    the same one. Otherwise it is "file".
    """
    header_warnings: list[Notice] = []

    @classmethod
    def fit(cls, cohort: Cohort) -> Self:
        requested, matcher = _requested_matrix(cohort.spec), _Matcher(cohort)
        offered = [None if cohort.spec.compensation == "none" else requested or h.spillover for h in cohort.headers]
        matched = [matcher.match(matrix, index) if matrix else None for index, matrix in enumerate(offered)]
        for used, match in zip(cohort.used_columns, matched, strict=True):
            used.update(match.columns if match else ())
        cohort.spillovers = matched
        applied = [matrix for matrix, match in zip(offered, matched, strict=True) if matrix and match]
        is_one_for_all = len(applied) == len(offered) and all(matrix == applied[0] for matrix in applied)
        return cls(
            spillovers=PerSample[ColumnSpillover | None].of(matched, id),
            choice="none" if not applied else _as_spec(applied[0]) if requested or is_one_for_all else "file",
            header_warnings=_header_warnings(cohort, offered, matched),
        )

    @classmethod
    def phrase(cls, spec: Prepare) -> str | None:
        whose = "their own file’s" if isinstance(spec.compensation, str) else "one"
        return None if spec.compensation == "none" else f"compensated with {whose} spillover matrix"

    def key(self, index: int) -> str:
        return self.spillovers.key(index)

    def operation(self, sample: RawSample, wanted: list[int]) -> Operation | None:
        spillover = self.spillovers[sample.index]
        if spillover is None:
            return None
        spilled = spillover.columns
        if not spillover.is_needed_by(sample.events.values):
            sample.report.skipped.append(NO_SPILL)
            return None
        # One matrix product both compensates the columns that are read and picks the wanted ones.
        positions = {column: position for position, column in enumerate(dict.fromkeys(wanted + spilled))}
        spilled_positions, product = np.array([positions[column] for column in spilled]), np.eye(len(positions))
        product[spilled_positions[:, None], spilled_positions] = spillover.inverse
        product = product.take([positions[column] for column in wanted], axis=1)

        def apply(block: Block) -> None:
            block.values = block.values @ product

        return Operation(list(positions), apply)

    def resolve(self, spec: Prepare) -> Prepare:
        return spec.model_copy(update={"compensation": self.choice})

    def freeze(self, asked: Prepare, resolved: Prepare) -> Prepare:
        """Let later samples use the matrix in their own file, unless the request gave a matrix or asked for "none"."""
        if isinstance(asked.compensation, str):
            return resolved.model_copy(update={"compensation": asked.compensation})
        return resolved

    def warnings(self, reports: Sequence[tuple[str, PreparationReport]]) -> list[Notice]:
        return self.header_warnings + warn_about(
            (name for name, report in reports if was_found_compensated(report)),
            "already_compensated",
            "The spillover matrix was not applied to these samples, because their events show no spillover (set "
            "prepare.check_compensation to false to apply it anyway)",
        )
