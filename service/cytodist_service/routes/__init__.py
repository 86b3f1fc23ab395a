"""One module of thin handlers for each resource."""
