"""From variants to stored trials: compiled, checked and timed on a prepared GPU."""
