"""Pydantic models of every request. The library, the API, the command line and the client share them."""
