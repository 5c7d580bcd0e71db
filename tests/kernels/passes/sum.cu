// Sums integers in one launch or two, a thread to each block. A partial sum is stored doubled, and the
// last one is odd, so that no launch needs their number.

enum Flaw { none, adds_to_scratch, overruns_scratch };

__device__ void store_partial(const unsigned* x, unsigned* partials, int n) {
  unsigned sum = 0;
  for (int i = blockIdx.x; i < n; i += gridDim.x) sum += x[i];
  sum = 2 * sum + (blockIdx.x == gridDim.x - 1);
  partials[blockIdx.x] = flaw == adds_to_scratch ? partials[blockIdx.x] + sum : sum;
  if (flaw == overruns_scratch) partials[gridDim.x] = 0;
}

__device__ unsigned sum_of(const volatile unsigned* partials) {
  unsigned sum = 0;
  for (int i = 0; i < 1024; ++i) {
    sum += partials[i] / 2;
    if (partials[i] % 2) break;
  }
  return sum;
}

__global__ void first_pass(const unsigned* x, unsigned* partials, int n) { store_partial(x, partials, n); }

template <int milliseconds>
__global__ void second_pass(const unsigned* partials, unsigned* total) {
#ifndef __CUDACC__
  emulator::spend(1000000 * milliseconds);
#endif
  *total = sum_of(partials);
}

__global__ void in_one_pass(const unsigned* x, unsigned* partials, unsigned* ticket, unsigned* total, int n) {
  store_partial(x, partials, n);
  __threadfence();
  if (atomicAdd(ticket, 1u) == gridDim.x - 1) *total = sum_of(partials);
}
