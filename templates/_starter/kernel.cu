// BLOCK_SIZE and ITEMS are the knobs of template.toml.
__global__ void scale_and_add(float a, const float* x, const float* y, float* out, size_t size) {
  const size_t first = size_t(blockIdx.x) * BLOCK_SIZE * ITEMS + threadIdx.x;
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const size_t i = first + item * BLOCK_SIZE;
    if (i < size) out[i] = a * x[i] + y[i];
  }
}
