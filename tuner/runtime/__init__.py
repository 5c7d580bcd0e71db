"""Calling a tuned kernel on arrays and files."""
