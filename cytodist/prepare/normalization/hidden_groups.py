"""Find two groups of samples, such as infected and healthy, that the request does not name in `keep`.

If one batch has more of one group, matching whole batches would remove a part of the groups' difference.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from cytodist.numeric.arrays import Floats, Mask
from cytodist.prepare.normalization.curves import Curves
from cytodist.prepare.normalization.design import ANY_GROUP
from cytodist.prepare.normalization.populations import Batch

QUANTILES = (np.arange(8) + 0.5) / 8
MIN_DIRECTION_SHARE = 0.5
"""The groups must differ in a direction that holds this share of the variation within the batches."""
MIN_DEVIATIONS, MIN_FREEDOM = 5, 4
"""They must lie this many standard deviations apart, as estimated with this many degrees of freedom."""


def _profiles(batch: Batch, curves: Curves) -> Floats:
    """Return a row of normalised quantiles for each sample."""
    quantiles = np.array([np.sort(own, axis=0)[(QUANTILES * len(own)).astype(int)] for own in batch[ANY_GROUP]])
    return curves.applied(quantiles).reshape(len(quantiles), -1)


def _upper_part(scores: Floats) -> tuple[Mask, float]:
    """Return which scores lie above the cut that explains most of their variance, and the two parts' distance."""
    if not np.ptp(scores):
        return np.zeros(len(scores), bool), 0.0
    ordered, below = np.sort(scores), np.arange(1, len(scores))
    explained = (ordered - scores.mean()).cumsum()[:-1] ** 2 / (below * (len(scores) - below))
    is_upper = scores > ordered[min(explained.argmax(), np.searchsorted(ordered, ordered[-1]) - 1)]
    return is_upper, float(scores[is_upper].mean() - scores[~is_upper].mean())


def _clear_split(scores: Sequence[Floats]) -> list[Mask] | None:
    """Return which samples of each batch are of the group with the higher score, or None if there are no two groups."""
    parts = list(map(_upper_part, scores))
    widest = max(gap for _, gap in parts)
    mixed = {k: is_upper for k, (is_upper, gap) in enumerate(parts) if gap > widest / 2}
    middle = np.mean([scores[k][part].mean() for k, is_upper in mixed.items() for part in (is_upper, ~is_upper)])
    split = [mixed.get(k, np.full(len(own), own.mean() > middle)) for k, own in enumerate(scores)]
    cells = [own[part] for own, is_upper in zip(scores, split, strict=True) for part in (is_upper, ~is_upper)]
    freedom = sum(len(cell) - 1 for cell in cells if len(cell))
    squares = sum(len(cell) * cell.var() for cell in cells if len(cell))
    return split if freedom >= MIN_FREEDOM and widest**2 * freedom > MIN_DEVIATIONS**2 * squares else None


def split_into_hidden_groups(batches: Sequence[Batch], curves: Sequence[Curves]) -> Sequence[Batch]:
    """Return the batches with their samples in two groups, if they clearly are of two groups. Else return `batches`."""
    if any(batch.keys() != {ANY_GROUP} for batch in batches) or len(batches) == 1:
        return batches
    profiles = list(map(_profiles, batches, curves))
    _, lengths, directions = np.linalg.svd(np.vstack([own - own.mean(axis=0) for own in profiles]), full_matrices=False)
    if lengths[0] ** 2 <= MIN_DIRECTION_SHARE * (lengths @ lengths):
        return batches
    if (split := _clear_split([own @ directions[0] for own in profiles])) is None:
        return batches
    groups = [np.where(is_upper, "upper", "lower") for is_upper in split]
    return [
        {group: list(compress(batch[ANY_GROUP], own == group)) for group in sorted(set(own.tolist()))}
        for batch, own in zip(batches, groups, strict=True)
    ]
