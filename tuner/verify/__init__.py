"""The checks that only finalists get."""
