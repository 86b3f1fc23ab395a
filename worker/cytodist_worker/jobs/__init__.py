"""A job's life in the service: it is accepted, its tasks go through RQ, and its result is stored."""
