// Counts bytes. Each block counts into shared memory, and adds its totals to `counts` at the end.
// Lanes that hit one bank take turns, so a lane counts into its own copy of the bins. More copies
// mean fewer conflicts, but more to clear and to sum, and fewer blocks on an SM.
#include "portable.cuh"

struct Policy {
  static constexpr int replicas = KNOB_replicas;
  static constexpr int load_bytes = KNOB_load_bytes;
  static constexpr int unroll = KNOB_unroll;
  static constexpr int block_size = KNOB_block_size;
};

template <int bytes>
struct alignas(bytes) Load {
  uint32_t words[bytes / 4];
};

template <int bytes, class Count>
__device__ __forceinline__ void for_each_byte(const Load<bytes> load, Count count) {
#pragma unroll
  for (int i = 0; i < bytes; ++i) count(load.words[i / 4] >> i % 4 * 8 & 0xff);
}

template <class P>
__global__ void __launch_bounds__(P::block_size) histogram_kernel(const uint8_t* data, uint64_t size, uint32_t* counts) {
  uint32_t* const bins = reinterpret_cast<uint32_t*>(gpu::dynamic_shared());  // [value][replica]
  for (int i = threadIdx.x; i < 256 * P::replicas; i += P::block_size) bins[i] = 0;
  __syncthreads();

  uint32_t* const mine = bins + threadIdx.x % P::replicas;
  const auto count = [mine](uint32_t value) { atomicAdd(mine + value * P::replicas, 1u); };
  const auto* const loads = reinterpret_cast<const Load<P::load_bytes>*>(data);
  const uint64_t whole = size / P::load_bytes, threads = uint64_t(gridDim.x) * P::block_size;
  const uint64_t thread = uint64_t(blockIdx.x) * P::block_size + threadIdx.x;
  uint64_t at = thread;
  for (; at + (P::unroll - 1) * threads < whole; at += P::unroll * threads) {
    Load<P::load_bytes> held[P::unroll];
#pragma unroll
    for (int k = 0; k < P::unroll; ++k) held[k] = loads[at + k * threads];
#pragma unroll
    for (int k = 0; k < P::unroll; ++k) for_each_byte(held[k], count);
  }
  for (; at < whole; at += threads) for_each_byte(loads[at], count);
  if (thread < size % P::load_bytes) count(data[whole * P::load_bytes + thread]);
  __syncthreads();

  for (int value = threadIdx.x; value < 256; value += P::block_size) {
    uint32_t sum = 0;
#pragma unroll
    for (int k = 0; k < P::replicas; ++k) sum += bins[value * P::replicas + (k + value) % P::replicas];
    if (sum != 0) atomicAdd(counts + value, sum);
  }
}
