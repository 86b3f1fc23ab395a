"""Files and arrays to samples."""
