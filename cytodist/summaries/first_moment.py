"""Each channel's mean."""

from cytodist.bundle import Bundle
from cytodist.cloud import Cloud
from cytodist.specs.summaries import FirstMoment


def summarise(spec: FirstMoment, model: Bundle, cloud: Cloud) -> Bundle:
    return {"values": cloud.shares @ cloud.points}
