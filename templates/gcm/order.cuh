// The order in which a batch's work is taken. The messages of a warp end together, so it pays if they are alike.
#pragma once

#include "portable.cuh"

namespace gcm {

// A bitonic sort, from the largest. Place 32k + l is keys[k] of lane l. The whole warp must call it together.
template <int n>
__device__ __forceinline__ void sort_in_warp(uint32_t (&keys)[n]) {
  const uint32_t lane = threadIdx.x % 32;
#pragma unroll
  for (uint32_t run = 2; run <= 32 * n; run *= 2) {
#pragma unroll
    for (uint32_t distance = run / 2; distance != 0; distance /= 2) {
      uint32_t others[n];
#pragma unroll
      for (int k = 0; k < n; ++k) {
        others[k] = distance < 32 ? __shfl_sync(~0u, keys[k], lane ^ distance) : keys[k ^ distance / 32];
      }
#pragma unroll
      for (int k = 0; k < n; ++k) {
        const uint32_t place = 32 * k + lane;
        const bool keeps_larger = ((place & distance) == 0) == ((place & run) == 0);
        keys[k] = (keys[k] > others[k]) == keeps_larger ? keys[k] : others[k];
      }
    }
  }
}

// Items are sorted in windows of so many neighbours. A warp has four keys in each lane then.
constexpr uint32_t kWindow = 128;

// The first place of a warp's `turn`, in which it takes `step` items. The first places of all windows come first, then
// their next, and so on: long items start early, and a launch ends on short ones. A last, partial window leads.
template <uint32_t step>
__device__ __forceinline__ uint32_t first_place(uint32_t turn, uint32_t items) {
  const uint32_t windows = items / kWindow;
  const uint32_t leading = (items % kWindow + step - 1) / step;
  if (turn < leading) return windows * kWindow + turn * step;
  return (turn - leading) % windows * kWindow + (turn - leading) / windows * step;
}

// The item that comes at `place` once each window is sorted by `bytes_of`. A warp's places must be in one window, and
// it must call this together. Every warp that works on a window sorts it again, so they share nothing.
template <class Bytes>
__device__ __forceinline__ uint32_t item_at(uint32_t place, uint64_t items, Bytes bytes_of) {
  constexpr int n = kWindow / 32;
  const uint32_t first = place - place % kWindow;
  uint32_t keys[n];  // Among equals, the first item has the largest. So those past the end stay there.
  bool differs = false;
#pragma unroll
  for (int k = 0; k < n; ++k) {
    const uint32_t index = 32 * k + threadIdx.x % 32;
    keys[k] = (first + index < items ? bytes_of(first + index) : 0) * kWindow + (kWindow - 1 - index);
    differs |= keys[k] / kWindow != __shfl_sync(~0u, keys[0], 0) / kWindow;
  }
  if (!__any_sync(~0u, differs)) return place;
  sort_in_warp(keys);
  uint32_t key = 0;
#pragma unroll
  for (uint32_t k = 0; k < n; ++k) {
    const uint32_t found = __shfl_sync(~0u, keys[k], place % 32);
    key = place % kWindow / 32 == k ? found : key;
  }
  return first + (kWindow - 1 - key % kWindow);
}

}  // namespace gcm
