__global__ void blur(const unsigned* x, unsigned* out, unsigned bias, size_t size) {
  const size_t i = size_t(blockIdx.x) * THREADS + threadIdx.x;
  if (i < size) out[i] = x[i] / 2 + x[(i + 1) % size] / 2 + bias;
}
