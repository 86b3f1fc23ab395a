"""Where things are kept: records in a database, large unchanging bytes in blobs, and a cache in Redis."""
