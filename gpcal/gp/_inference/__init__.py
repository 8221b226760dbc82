"""The NumPy engine, and the posterior that both engines return."""
