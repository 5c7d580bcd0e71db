"""Writing what a command makes, so that nothing of the user's is lost."""
