"""Tuning a kernel inside its own program, whose build and host code say what each variant is."""
