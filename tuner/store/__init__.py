"""Results in SQLite, the recorded results, and the best variant for a target."""
