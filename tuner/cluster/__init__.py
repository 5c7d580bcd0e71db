"""Workers on other machines, reached through a Dask scheduler."""
