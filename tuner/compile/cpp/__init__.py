"""Reading CUDA C++."""
