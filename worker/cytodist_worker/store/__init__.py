"""Storage. Every record is in the data directory, and Redis holds only what can be rebuilt from it."""
