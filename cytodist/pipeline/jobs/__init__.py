"""One module for each kind of job: how its request is checked, and how its stages add up to a result."""
