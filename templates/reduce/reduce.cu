// Sums floats. Each block sums its share to one partial sum, and those are summed in turn: by a
// second launch, or within the first by whichever block finishes last.
#include "overlap.cuh"
#include "portable.cuh"

struct Policy {
  static constexpr int block_size = KNOB_block_size;
  static constexpr int unroll = KNOB_unroll;
};

__device__ __forceinline__ float warp_sum(float value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(0xffffffff, value, distance);
  return value;
}

// Thread 0 gets the sum.
template <class P>
__device__ __forceinline__ float block_sum(float value) {
  __shared__ float of_warp[P::block_size / 32];
  value = warp_sum(value);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  return threadIdx.x < 32 ? warp_sum(threadIdx.x < P::block_size / 32 ? of_warp[threadIdx.x] : 0) : 0;
}

// The blocks take turns at tiles of 16-byte loads. Up to three floats are left over at each end.
template <class P>
__device__ __forceinline__ float sum_of_share(const float* __restrict__ x, uint64_t size) {
  const uint64_t to_boundary = (0 - reinterpret_cast<uint64_t>(x)) % 16 / 4;
  const uint64_t head = to_boundary < size ? to_boundary : size, count = (size - head) / 4;
  const float4* const loads = reinterpret_cast<const float4*>(x + head);
  constexpr uint64_t tile = P::block_size * P::unroll;
  float sum = 0;
  if (blockIdx.x == 0 && threadIdx.x < size - 4 * count) sum = x[threadIdx.x + (threadIdx.x < head ? 0 : 4 * count)];
#pragma unroll 1
  for (uint64_t at = blockIdx.x * tile + threadIdx.x; at < count; at += gridDim.x * tile) {
    const uint32_t left = count - at < tile ? count - at : tile;
    float4 held[P::unroll];
#pragma unroll
    for (int k = 0; k < P::unroll; ++k) held[k] = k * P::block_size < int(left) ? loads[at + k * P::block_size] : float4{};
#pragma unroll
    for (int k = 0; k < P::unroll; ++k) sum += (held[k].x + held[k].y) + (held[k].z + held[k].w);
  }
  return block_sum<P>(sum);
}

// Other blocks have just written them, so they are read past the L1.
template <class P>
__device__ __forceinline__ float sum_of_partials(const float* partials, uint32_t count) {
  float sum = 0;
#pragma unroll 1
  for (uint32_t at = threadIdx.x; at < count; at += 4 * P::block_size) {
#pragma unroll
    for (int k = 0; k < 4; ++k) sum += at + k * P::block_size < count ? __ldcg(partials + at + k * P::block_size) : 0;
  }
  return block_sum<P>(sum);
}

template <class P>
__global__ void __launch_bounds__(P::block_size) sum_blocks(const float* __restrict__ x, uint64_t size, float* partials) {
  gpu::let_next_launch_start();
  const float sum = sum_of_share<P>(x, size);
  if (threadIdx.x == 0) partials[blockIdx.x] = sum;
}

template <class P>
__global__ void __launch_bounds__(P::block_size) sum_partials(const float* partials, uint32_t count, float* total) {
  gpu::wait_for_earlier_launch();
  const float sum = sum_of_partials<P>(partials, count);
  if (threadIdx.x == 0) *total = sum;
}

template <class P>
__global__ void __launch_bounds__(P::block_size)
    sum_in_one_launch(const float* __restrict__ x, uint64_t size, float* partials, uint32_t* finished, float* total) {
  float sum = sum_of_share<P>(x, size);
  if (gridDim.x > 1) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
      partials[blockIdx.x] = sum;
      __threadfence();  // Whoever sees the count also sees the partial sum.
      is_last = atomicAdd(finished, 1u) == gridDim.x - 1;
      __threadfence();
    }
    __syncthreads();
    if (!is_last) return;
    sum = sum_of_partials<P>(partials, gridDim.x);
  }
  if (threadIdx.x == 0) *total = sum;
}
