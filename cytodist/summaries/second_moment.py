"""The mean of x x': the outer product of the mean plus the maximum-likelihood covariance."""

from cytodist.bundle import Bundle
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.specs.summaries import SecondMoment


def summarise(spec: SecondMoment, model: Bundle, cloud: WeightedEvents) -> Bundle:
    points, weights, _ = cloud
    if weights.min() == weights.max():
        return {"values": (points.T @ points).ravel() / len(points)}
    return {"values": ((points.T * cloud.shares) @ points).ravel()}
