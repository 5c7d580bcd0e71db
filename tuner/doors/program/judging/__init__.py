"""Judging an edit to a kernel inside its program. The old tree is the original, and the working tree a variant."""
