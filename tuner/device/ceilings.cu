// Kernels that each keep one unit of the GPU as busy as it can be. Each leaves a result that needs all of its work,
// and ceilings.py checks that. No thread waits for another block, and every loop has a fixed count.

using Word = unsigned;
using Wide = unsigned long long;

constexpr Word THREADS = 256;
constexpr Word IN_FLIGHT = 4;  // 16-byte accesses of a thread.
constexpr Word TILE = THREADS * IN_FLIGHT;
constexpr int CHAINS = 8;   // Independent operations of a thread.
constexpr int ROUNDS = 64;  // Of all chains in one step, so that the loop's own instructions are under 1%.
constexpr Word SPREAD = 0x9E3779B1;

#ifndef __CUDACC_RTC__
struct alignas(16) uint4 {  // For a host compiler.
  Word x, y, z, w;
};
#endif

__device__ inline Word thread_index() { return blockIdx.x * THREADS + threadIdx.x; }

// Word i becomes i * SPREAD + seed.
__global__ void __launch_bounds__(THREADS) write_words(uint4* data, Word tiles, Word seed) {
  for (Word tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
#pragma unroll
    for (Word k = 0; k < IN_FLIGHT; ++k) {
      const Word index = tile * TILE + k * THREADS + threadIdx.x;
      const Word first = 4 * index * SPREAD + seed;
      data[index] = {first, first + SPREAD, first + 2 * SPREAD, first + 3 * SPREAD};
    }
  }
}

// Each warp leaves the sum of the words that it read.
__global__ void __launch_bounds__(THREADS) read_words(const uint4* data, Word tiles, Word passes, Word* sums) {
  Word sum = 0;
  for (Word turn = blockIdx.x; turn < tiles * passes; turn += gridDim.x) {
    const uint4* own = data + turn % tiles * TILE + threadIdx.x;
    uint4 loaded[IN_FLIGHT];
#pragma unroll
    for (Word k = 0; k < IN_FLIGHT; ++k) loaded[k] = __ldcg(own + k * THREADS);  // Past the L1.
#pragma unroll
    for (Word k = 0; k < IN_FLIGHT; ++k) sum += loaded[k].x + loaded[k].y + loaded[k].z + loaded[k].w;
  }
  for (Word distance = 16; distance; distance /= 2) sum += __shfl_sync(~0u, sum, threadIdx.x % 32 ^ distance);
  if (threadIdx.x % 32 == 0) sums[thread_index() / 32] = sum;
}

// A block copies DEPTH * THREADS vectors.
template <Word DEPTH>
__global__ void __launch_bounds__(THREADS) copy_words(uint4* to, const uint4* from) {
  const Word first = blockIdx.x * DEPTH * THREADS + threadIdx.x;
  uint4 loaded[DEPTH];
#pragma unroll
  for (Word k = 0; k < DEPTH; ++k) loaded[k] = from[first + k * THREADS];
#pragma unroll
  for (Word k = 0; k < DEPTH; ++k) to[first + k * THREADS] = loaded[k];
}

// Each load gives the thread's lane plus one.
__global__ void __launch_bounds__(THREADS) read_shared(Word steps, Wide* results) {
  __shared__ Wide table[CHAINS * THREADS];
  for (int chain = 0; chain < CHAINS; ++chain) table[chain * THREADS + threadIdx.x] = threadIdx.x % 32 + 1;
  __syncthreads();
  const volatile Wide* own = table + threadIdx.x;
  Wide sum = 0;
#pragma unroll 1
  for (Word step = 0; step < steps; ++step) {
#pragma unroll
    for (int load = 0; load < ROUNDS; ++load) sum += own[load % CHAINS * THREADS];
  }
  results[thread_index()] = sum;
}

// Each statement is one LOP3. It is not linear, so a compiler finds no shorter way.
__global__ void __launch_bounds__(THREADS) mix_bits(Word steps, Wide* results) {
  Word x[CHAINS];
#pragma unroll
  for (int chain = 0; chain < CHAINS; ++chain) x[chain] = (threadIdx.x % 32 * CHAINS + chain + 1) * SPREAD;
#pragma unroll 1
  for (Word step = 0; step < steps; ++step) {
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
#pragma unroll
      for (int chain = 0; chain < CHAINS; ++chain) x[chain] ^= x[(chain + 1) % CHAINS] | x[(chain + 2) % CHAINS];
    }
  }
  Wide sum = 0;
#pragma unroll
  for (int chain = 0; chain < CHAINS; ++chain) sum += x[chain];
  results[thread_index()] = sum;
}

// The compiler does not know that `one` is 1, so each chain counts by multiply-adds.
template <class Real>
__global__ void __launch_bounds__(THREADS) multiply_add(Word steps, Wide* results, float one) {
  const Real factor = one;
  Real x[CHAINS];
#pragma unroll
  for (int chain = 0; chain < CHAINS; ++chain) x[chain] = threadIdx.x % 32 + chain;
#pragma unroll 1
  for (Word step = 0; step < steps; ++step) {
#pragma unroll
    for (int round = 0; round < ROUNDS; ++round) {
#pragma unroll
      for (int chain = 0; chain < CHAINS; ++chain) x[chain] = x[chain] * factor + Real(1);
    }
  }
  Real sum = 0;
#pragma unroll
  for (int chain = 0; chain < CHAINS; ++chain) sum += x[chain];
  results[thread_index()] = Wide(sum);
}

__global__ void leave_mark(Wide* result, Word mark) { *result = mark; }
