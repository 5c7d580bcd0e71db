"""The same job on the CPU, by the functions of a template's baselines.py."""
