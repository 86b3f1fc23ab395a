"""Exact optimal transport. Each solver's plan is proved optimal by its duality gap before its cost is used.

`solve` is the entry point. It calls `simplex`, which starts from the arcs that `shortlist` guesses and the tree that
`basis` builds from them, and then checks the plan with `certificate`. `shared` is the fast path for histograms on the
same bins, `line` is the closed form in one dimension, and `reference` runs POT and SciPy.
"""
