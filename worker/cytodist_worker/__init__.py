"""Jobs on RQ: accepting them, the workers that run them, and the reconciler that never lets one drop."""
