"""Contrasts: which cells differ between groups of samples.

`populations` builds a tree of populations without looking at the groups, and `names` names them. `features` measures
their abundances and their markers in each sample. `design` says what is compared with what, and `model` tests every
feature. One change shows in many features, so `signatures` and `selection` pick the one that describes it best.
`sentences` words the findings, and `attribution` ties them to the groups' earth mover's distance.
"""
