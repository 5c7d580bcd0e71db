"""Who wins, what may be served, and which variant at which size."""
