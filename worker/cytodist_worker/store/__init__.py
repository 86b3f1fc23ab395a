"""The data directory, which is the whole truth, and Redis, which holds only what can be rebuilt."""
