"""A client for the service.

NumPy and pydantic take longer to import than all the rest. So these modules import the models of requests and results
only for type checkers, and load them when the first result arrives. A program that only uploads never loads them.
"""

from cytodist.client.client import Client
from cytodist.client.replies import StoredSample

__all__ = ["Client", "StoredSample"]
