"""A second copy of a variant, which counts what its memory instructions cost while it computes the same answer."""
