"""Storage, and jobs on RQ: accepting them, running them, and recovering them after a crash."""
