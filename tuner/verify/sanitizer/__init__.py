"""Running a variant under NVIDIA's compute-sanitizer."""
