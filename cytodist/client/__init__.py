"""A client for the service.

NumPy and pydantic take longer to import than everything else that the client needs. So these modules import the models
of requests and results only for type checkers, and load them when the first result arrives. A program that only uploads
never loads NumPy or pydantic.
"""

from cytodist.client.client import Client
from cytodist.client.replies import StoredSample

__all__ = ["Client", "StoredSample"]
