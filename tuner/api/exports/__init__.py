"""The formats of `export`."""
