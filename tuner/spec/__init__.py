"""template.toml and what it describes: kernels, knobs, variants and problems. No CUDA."""
