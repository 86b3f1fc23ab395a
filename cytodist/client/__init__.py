"""A client for the service."""

from cytodist.client.client import Client
from cytodist.client.replies import StoredSample

__all__ = ["Client", "StoredSample"]
