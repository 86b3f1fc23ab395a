"""Array types, compiled kernels, and the arithmetic that the other packages share."""
