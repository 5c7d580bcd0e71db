// What one memory instruction of a warp costs. Pure functions of its lanes' addresses.
#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;

enum Rule : u32 { load, store, atomic, matrix };

struct Cost {
  u32 actual, ideal;
};

// The lanes that run an instruction together. All of them call each method, whether they are active or not.
struct Warp {
  u32 lanes, active, lane;

  __device__ bool on() const { return active >> lane & 1; }

  // The active lanes that have this lane's key.
  template <class Key>
  __device__ u32 alike(Key key) const {
#if __CUDA_ARCH__ >= 700
    return __match_any_sync(lanes, key) & active;
#else
    u32 found = 0;
    for (u32 other = 0; other < 32; ++other) {
      const u32 low = __shfl_sync(lanes, u32(key), other), high = __shfl_sync(lanes, u32(u64(key) >> 32), other);
      found |= u32((u64(high) << 32 | low) == key) << other;
    }
    return found & active;
#endif
  }

  __device__ u32 before(u32 some) const { return __popc(some & ((1u << lane) - 1)); }

  __device__ u32 which(bool holds) const { return __ballot_sync(lanes, holds && on()); }
};

// Shared memory serves a warp in groups of lanes, and a group in as many wavefronts as its busiest bank has words.
__device__ inline Cost shared_cost(const Warp warp, u32 address, u32 width, Rule rule) {
  const u32 bytes = width < 4 ? 4 : width, word = address >> __popc(bytes - 1);
  const u32 same_word = warp.alike(word);
  const u32 words_across = 128 >> __popc(bytes - 1);
  u32 group_size = words_across;
  if (bytes > 4 && rule != matrix && rule != atomic) {
    const u32 others = warp.active & ~same_word;
    if (!warp.which(others >> (warp.lane ^ 1) & 1) || !warp.which(others >> (warp.lane ^ 2) & 1)) group_size *= 2;
  }
  const u32 first = warp.lane & ~(group_size - 1), group = 0xffffffff >> (32 - group_size) << first;
  const u32 served = warp.which(rule == atomic || !warp.before(same_word & group));
  const u32 turn = warp.before(warp.alike(word & (words_across - 1)) & group & served);
  const u32 wavefronts = served & warp.which(!warp.before(warp.alike(turn) & group & served));
  return {u32(__popc(wavefronts)), u32(__popc(warp.which(!warp.before(warp.active & group))))};
}

// Global memory moves in sectors of 32 bytes. The ideal is as few as could hold the bytes that the lanes want.
__device__ inline Cost global_cost(const Warp warp, u64 address, u32 width) {
  const u32 sectors = warp.which(!warp.before(warp.alike(address / 32)));
  const u32 wanted = warp.which(!warp.before(warp.alike(address & ~u64(width - 1))));
  return {u32(__popc(sectors)), (__popc(wanted) * width + 31) / 32};
}
