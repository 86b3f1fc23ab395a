"""Each channel's mean."""

from cytodist.bundle import Bundle
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.specs.summaries import FirstMoment


def summarise(spec: FirstMoment, model: Bundle, cloud: WeightedEvents) -> Bundle:
    return {"values": cloud.shares @ cloud.points}
