"""A tuning run: what to measure next, when to stop, and the finals."""
