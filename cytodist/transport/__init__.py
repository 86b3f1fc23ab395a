"""Exact optimal transport. Every value that leaves this package is proved by its duality gap."""
