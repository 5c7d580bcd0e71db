// out[i] = 3 * in[i]. Tests put their edits in place of the comments.

#ifndef __CUDACC__
__device__ void take_time(int microseconds) { emulator::spend(1000ull * microseconds); }
#else
__device__ void take_time(int microseconds) {
  for (const long long start = clock64(); clock64() - start < 2000ll * microseconds;) {
  }
}
#endif

// Declarations.

extern "C" __global__ void edited(float* in, float* out, unsigned long long size) {
  const unsigned long long i = blockIdx.x * 1ull * blockDim.x + threadIdx.x;
  if (i >= size) return;
  // Before.
  if (i == 0) take_time(100 * pace);
  out[i] = 3 * in[i];
  // After.
}
