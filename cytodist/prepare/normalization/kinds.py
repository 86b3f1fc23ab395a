"""Find two kinds of sample, such as infected and healthy, that the request does not name in `keep`.

If one batch has more of one kind, matching whole batches would take a part of the kinds' difference for a batch effect.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from cytodist.numeric.arrays import Floats, Mask
from cytodist.prepare.normalization.curves import Curves
from cytodist.prepare.normalization.design import ANY_GROUP
from cytodist.prepare.normalization.populations import Batch

QUANTILES = (np.arange(8) + 0.5) / 8
MIN_SAMPLES = 6
MIN_DIRECTION_SHARE, MIN_SPLIT_SHARE = 0.5, 0.8
"""One direction must hold the first share of the variation within batches, and the split the second share of that."""


def _profiles(batch: Batch, curves: Curves) -> Floats:
    """Return a row of normalised quantiles for each sample."""
    quantiles = np.array([np.sort(own, axis=0)[(QUANTILES * len(own)).astype(int)] for own in batch[ANY_GROUP]])
    return curves.applied(quantiles).reshape(len(quantiles), -1)


def _clear_split(scores: Floats) -> Mask | None:
    """Return which scores lie above the cut that explains most of their variance, if that cut explains enough."""
    ordered, below = np.sort(scores - scores.mean()), np.arange(1, len(scores))
    explained = ordered.cumsum()[:-1] ** 2 * len(scores) / (below * (len(scores) - below))
    is_clear = explained.max() > MIN_SPLIT_SHARE * (ordered @ ordered)
    return scores - scores.mean() > ordered[explained.argmax()] if is_clear else None


def split_by_kind(batches: Sequence[Batch], curves: Sequence[Curves]) -> Sequence[Batch]:
    """Return the batches with their samples in two groups, if they clearly are of two kinds. Else return `batches`."""
    if any(batch.keys() != {ANY_GROUP} for batch in batches) or sum(len(b[ANY_GROUP]) for b in batches) < MIN_SAMPLES:
        return batches
    profiles = list(map(_profiles, batches, curves))
    _, lengths, directions = np.linalg.svd(np.vstack([own - own.mean(axis=0) for own in profiles]), full_matrices=False)
    if lengths[0] ** 2 <= MIN_DIRECTION_SHARE * (lengths @ lengths):
        return batches
    if (is_second := _clear_split(np.vstack(profiles) @ directions[0])) is None:
        return batches
    kinds = np.split(np.where(is_second, "second", "first"), np.cumsum(list(map(len, profiles)))[:-1])
    if not any(len(set(own)) == 2 for own in kinds):
        return batches
    return [
        {kind: list(compress(batch[ANY_GROUP], own == kind)) for kind in sorted(set(own.tolist()))}
        for batch, own in zip(batches, kinds, strict=True)
    ]
