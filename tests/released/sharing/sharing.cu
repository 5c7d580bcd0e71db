#include "logic.cuh"
#include "portable.cuh"

__global__ void sharing(const uint32_t* in, uint32_t* out, size_t size) {
#ifndef __CUDACC__
  emulator::spend(1000 * speed);
#endif
  const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < size) out[i] = gpu::logic<gpu::kFirst ^ gpu::kSecond>(gpu::rotate_by_funnel(in[i], 8), in[i], 0);
}
