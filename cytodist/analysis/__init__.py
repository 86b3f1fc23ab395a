"""From distances to answers: neighbours, explanations, ordination, tests and the ranking of measures."""
