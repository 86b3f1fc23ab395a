"""Clean-up: remove disturbed stretches of time, margin events, beads, debris, doublets and dead cells.

`sources` finds the channels that each step reads. Each sample is then surveyed alone, by `stretches`, `beads`,
`debris`, `doublets` and `dead_cells`. `sharing` turns the samples' evidence into the cohort's boundaries, and `step`
ties these together.
"""
