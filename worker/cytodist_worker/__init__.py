"""The service's records and blobs, and its jobs on RQ."""
