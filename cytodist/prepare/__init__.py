"""From a sample as it was read to the points that are compared.

`recipe.resolve` settles every default from the samples' headers, and `steps.prepare` carries
the result out on one sample's events.
"""
