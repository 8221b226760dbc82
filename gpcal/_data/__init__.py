"""Input validation: scores, labels, weights and parameters are checked here, once."""
