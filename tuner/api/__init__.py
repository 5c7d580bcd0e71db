"""One module for each job that the package and the command line offer."""
