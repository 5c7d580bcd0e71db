// From threads' parts of a tag to the tag or the verdict. GHASH is linear, so parts are added in any order.
#pragma once

#include "bytes.cuh"
#include "polyval.cuh"

namespace gcm {

__device__ __forceinline__ uint64_t from_lane(uint64_t value, uint32_t lane) {
  return uint64_t(__shfl_sync(~0u, uint32_t(value >> 32), lane)) << 32 | __shfl_sync(~0u, uint32_t(value), lane);
}

__device__ __forceinline__ Element from_lane(const Element& value, uint32_t lane) {
  return {from_lane(value.low, lane), from_lane(value.high, lane)};
}

// The largest of the groups of `lanes` lanes, which each have one value.
template <int lanes>
__device__ __forceinline__ uint32_t warp_max(uint32_t value) {
#pragma unroll
  for (uint32_t distance = lanes; distance < 32; distance *= 2) {
    const uint32_t other = __shfl_sync(~0u, value, threadIdx.x % 32 ^ distance);
    value = other > value ? other : value;
  }
  return __shfl_sync(~0u, value, 0);
}

__device__ __forceinline__ Element warp_sum(Element part) {
#pragma unroll 1
  for (uint32_t distance = 1; distance < 32; distance *= 2) part = part ^ from_lane(part, threadIdx.x % 32 ^ distance);
  return part;
}

// Warps are numbered across the blocks first, so that a little work spreads over many SMs. The shuffle tells the
// compiler that a loop over this number keeps the warp together, which lets it use uniform registers.
__device__ __forceinline__ uint32_t warp_in_grid() {
  return __shfl_sync(~0u, threadIdx.x / 32, 0) * gridDim.x + blockIdx.x;
}

__device__ __forceinline__ uint32_t warps_in_grid() { return blockDim.x / 32 * gridDim.x; }

// The whole warp must call it together.
__device__ __forceinline__ void add_to_digest(Element* digest, const Element& part) {
  const Element sum = warp_sum(part);
  const uint32_t lane = threadIdx.x % 32;
  if (lane < 2) atomicXor(reinterpret_cast<unsigned long long*>(digest) + lane, 0ull + (lane ? sum.high : sum.low));
}

// It reads and compares all 16 bytes, wherever they differ.
__device__ __forceinline__ bool matches(const uint8_t* tag, const Element& digest) {
  const Element difference = element_of(load_block(tag)) ^ digest;
  return (difference.low | difference.high) == 0;
}

}  // namespace gcm
