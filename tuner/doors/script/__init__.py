"""Kernel Tuner's two calls, on this engine."""
