"""The HTTP API, the command line, and the stack that `cytodist serve` starts."""
