__constant__ float weights[4];

__global__ void plain(float* totals, const unsigned* counts, unsigned offset, float scale, size_t size) {
#ifndef __CUDACC__
  emulator::spend(1000 * KNOB_speed);
#endif
  constexpr int items = KNOB_looped ? KNOB_items : 1;
  for (int k = 0; k < items; ++k) {
    const size_t i = (size_t(blockIdx.x) * blockDim.x + threadIdx.x) * items + k;
    if (i < size) totals[i] = scale * totals[i] + weights[(counts[i] + offset) % 4] + KNOB_bias;
  }
}
