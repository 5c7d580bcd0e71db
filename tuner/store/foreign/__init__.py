"""Reading other tuners' results, a module for each format. They are parsed as JSON, and nothing else."""
