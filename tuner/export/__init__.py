"""Tuned kernels to take away."""
