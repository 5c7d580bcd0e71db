// out[i] = in[i] + 1. The last digits of the shared memory tell a test which method was launched.
// On the emulator, earlier methods and more shared memory are faster, and small sizes are faster downwards.

enum Method { modern, table, plain };
enum Order { up, down };

#if defined(__CUDACC_VER_MAJOR__) && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ < 1303
static_assert(method != modern, "this compiler is too old");
#endif

__device__ unsigned one() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if (method == modern) return __reduce_max_sync(__activemask(), 1u);
#endif
  return 1;
}

__global__ void needy(const unsigned* in, unsigned* out, unsigned long long size) {
  const unsigned long long place = blockIdx.x * 64ull + threadIdx.x, i = order == up ? place : size - 1 - place;
  if (place >= size) return;
#ifndef __CUDACC__
  if (i == 0) emulator::spend(size * 20 * (10 + 20 * method + (shared_kib ? 0 : 8) + ((order == up) == (size < 2000) ? 4 : 0)));
#endif
  out[i] = in[i] + one();
}
