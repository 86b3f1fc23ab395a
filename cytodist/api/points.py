"""The earth mover's distance between plain sets of points."""

from __future__ import annotations  # So that help() shows `ArrayLike`, and not the long union behind that name.

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from cytodist.api.jobs import distances
from cytodist.errors import InputError
from cytodist.io.files import column_names, from_array
from cytodist.sample import Sample
from cytodist.text.messages import listed, quoted


def _as_sample(points: ArrayLike, name: str, weights: ArrayLike | None) -> Sample:
    """Make a sample whose columns are numbered, because a column with a name such as `Time` would not be compared."""
    sample = from_array(np.asarray(points) if column_names(points) else points, name=name, weights=weights)
    if len(rows := np.flatnonzero(~np.isfinite(sample.events.values).all(axis=1))):
        raise InputError(
            f"'{name}' has a missing or infinite value in the rows at index {listed(rows)}. Drop or fill them."
        )
    return sample


def emd(
    a: ArrayLike,
    b: ArrayLike,
    a_weights: ArrayLike | None = None,
    b_weights: ArrayLike | None = None,
    *,
    ground_p: float | Literal["inf"] = 2,
    solver: Literal["tuned", "reference"] = "tuned",
) -> float:
    """Return the exact earth mover's distance between two sets of points, taken as they are.

    Nothing is transformed, binned or left out.

    Parameters
    ----------
    a, b : array or data frame
        A row for each point. Two data frames are matched by their columns' names, and anything else by position.
    a_weights, b_weights : array, optional
        A weight for each point. Each set's weights are scaled to add up to 1.
    ground_p : float or "inf"
        The order of the Minkowski distance between two points.
    solver : {"tuned", "reference"}
        "reference" uses POT or SciPy, so that a figure can be audited.

    Returns
    -------
    float

    Examples
    --------
    >>> import cytodist
    >>> cytodist.emd([[0, 0]], [[3, 4], [0, 0]])
    2.5
    """
    a_names, b_names = column_names(a), column_names(b)
    if a_names and b_names and a_names != b_names:
        if sorted(a_names) != sorted(b_names):
            raise InputError(f"The columns differ: 'a' has {quoted(a_names, 30)}, and 'b' has {quoted(b_names, 30)}.")
        b = np.asarray(b)[:, [b_names.index(name) for name in a_names]]
    first, second = _as_sample(a, "a", a_weights), _as_sample(b, "b", b_weights)
    a_width, b_width = len(first.header.channels), len(second.header.channels)
    if a_width != b_width:
        raise InputError(f"The points of 'a' have {a_width} columns, and those of 'b' have {b_width}.")
    result = distances(
        [first, second],
        prepare={"transform": "none", "impossible": "keep"},
        summary={"type": "events", "count": "all"},
        metric={"type": "emd", "ground_p": ground_p, "solver": solver},
    )
    return float(result.matrix[0, 1])
