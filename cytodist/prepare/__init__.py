"""Turn a sample, as it was read, into the events that are compared.

Preparation is an ordered list of steps. The module `preparation` lists and runs them, and the module `step` defines
what a step must provide.
"""
