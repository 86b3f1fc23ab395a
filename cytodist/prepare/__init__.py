"""From a sample as it was read to the events that are compared.

Preparation is an ordered list of steps. `preparation` lists and runs them, and `step` says what a step must provide.
"""
