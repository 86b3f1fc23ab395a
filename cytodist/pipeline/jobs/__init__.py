"""One module for each kind of job. Each checks its request, lays out its stages and assembles its result."""
