"""From source to cubin: NVRTC, its worker pool and disk cache, and what fits an architecture."""
