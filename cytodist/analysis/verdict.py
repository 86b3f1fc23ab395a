"""What a sample's nearest neighbours say: is it like the library, and what would its metadata be?"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from cytodist.analysis.library import Library
from cytodist.arrays import Floats
from cytodist.bundle import Bundle
from cytodist.metadata import as_numbers, as_text


def _fence(values: Floats) -> float:
    """Tukey's far fence, and no closer than half again the median. One odd member does not move it."""
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    return float(max(high + 3 * (high - low), 1.5 * middle))


class Yardstick:
    """How far the library's own members are from each other and from its bins."""

    def __init__(self, library: Library) -> None:
        self.channels = library.frozen.channels
        self.nearest = library.nearest[np.isfinite(library.nearest)]
        self.distance_limit = _fence(self.nearest) if len(self.nearest) else np.nan
        outside = [summary["outside"][-1] for summary in library.summaries if "outside" in summary]
        self.outside_limit = _fence(np.array(outside)) + 0.01 if outside else np.nan

    def strays(self, summary: Bundle) -> str | None:
        """Describe a sample's events far outside the frozen bins, if it has more than counting noise explains."""
        if "outside" not in summary or summary["outside"][-1] <= self.outside_limit + 3 / summary["counts"][0]:
            return None
        worst = self.channels[int(summary["outside"][:-1].argmax())]
        return f"{summary['outside'][-1]:.1%} of its events lie far outside the library's bins, most in {worst}"

    def judge(self, summary: Bundle, distance: float) -> dict[str, Any]:
        """Judge a sample whose nearest member is that far away."""
        far = f"its nearest member is {distance:.3g} away, past the limit of {self.distance_limit:.3g}"
        reasons = [far] * bool(distance > self.distance_limit or np.isinf(distance)) + [self.strays(summary) or ""]
        return {
            "unlike_any": any(reasons),
            "reasons": list(filter(None, reasons)),
            "percentile": 100 * float((self.nearest < distance).mean()) if len(self.nearest) else None,
            "outside_share": summary["outside"][-1] if "outside" in summary else None,
        }


def predict(values: Sequence[object]) -> dict[str, Any]:
    """Predict from the neighbours' values, nearest first: their mean, or the commonest, with ties to the nearest."""
    known = [value for value in values if value is not None]
    numbers = as_numbers(known)
    if numbers is not None:
        return {"prediction": float(numbers.mean()) if known else None}
    votes = Counter(map(as_text, known))
    winner = votes.most_common(1)[0][0]
    return {"prediction": next(value for value in known if as_text(value) == winner), "votes": dict(votes)}
