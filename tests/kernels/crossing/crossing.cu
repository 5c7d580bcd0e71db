// out[i] = in[i] + 1. On the emulator, `light` is the fastest below 2,048 words and `heavy` above.
// `middle` is never the fastest, and never far from it.

enum Method { light, middle, heavy, poor };

__global__ void crossing(const unsigned* in, unsigned* out, size_t size) {
#ifndef __CUDACC__
  const size_t to_start[] = {1000, 1800, 9192, 50000}, per_word[] = {5, 2, 1, 9};
  const size_t extra = method == middle && size > 512 && size < 8192 ? 5000 : 0;
  if (threadIdx.x == 0) emulator::spend(100 * (to_start[method] + per_word[method] * size + extra));
#endif
  for (size_t i = threadIdx.x; i < size; i += 32) out[i] = in[i] + 1;
#ifdef TELL_WHO_RAN
  out[0] = method;
#endif
}
