"""What every other package speaks of: kernels, knobs, variants, problems and cases. No CUDA."""
