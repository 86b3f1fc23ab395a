"""Batch normalisation: one rising curve for each batch and channel.

`design` decides which samples a batch's curves are fitted on. `populations` describes a batch population by population,
`alignment` matches those descriptions, starting from `first_shifts`, and `curves` turns the matched quantiles into
curves. `hidden_groups` finds groups that the request does not name, `effect` measures the batch effect,
and `step` ties these together.
"""
