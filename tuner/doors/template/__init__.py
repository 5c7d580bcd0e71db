"""A folder with template.toml, CUDA sources and workload.py."""
