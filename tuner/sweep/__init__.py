"""The search: what to measure next, when to stop, and who won."""
