"""Each channel's own distribution, as sorted values and cumulative weights."""

import numpy as np

from cytodist.bundle import Bundle
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.specs.summaries import Marginals


def summarise(spec: Marginals, model: Bundle, cloud: WeightedEvents) -> Bundle:
    values, (n, d) = cloud.points.T.copy(), cloud.points.shape
    if cloud.weights.min() == cloud.weights.max():
        values.sort()
        return {"values": values.ravel(), "reach": np.tile(np.arange(1, n + 1) / n, d)}
    order = np.argsort(values)
    reach = np.cumsum(cloud.weights[order], axis=1)
    return {"values": np.take_along_axis(values, order, 1).ravel(), "reach": (reach / reach[:, -1:]).ravel()}
