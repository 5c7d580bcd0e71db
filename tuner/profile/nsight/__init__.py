"""Running Nsight Compute and reading what it prints."""
