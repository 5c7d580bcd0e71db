// The hybrid method. Tables keep the shared-memory pipe full and leave most of the logic pipe idle, so four warps of
// each block use that for bitslicing, on their own part of the data.
#pragma once

#include "bitsliced.cuh"

namespace aes {

constexpr int kPlaneThreads = 128;  // The last of a block: a warp for each of an SM's four schedulers.

template <class P>
struct TableRole : P {
  static constexpr Method method = Method::ttable;
  static constexpr Addressing addressing = Addressing::dp4a;  // The others compute on the logic pipe.
  static constexpr CounterCache counter_cache =
      P::method == Method::hybrid_shared ? CounterCache::tables : CounterCache::constant;
  static constexpr int workers = P::block_size - kPlaneThreads;
};

template <class P>
struct PlaneRole : P {
  static constexpr Method method = Method::bitsliced;
  static constexpr CounterCache counter_cache = CounterCache::planes;
  static constexpr int in_flight = 8, unroll = 1;
  static constexpr int workers = kPlaneThreads;
};

template <class P>
constexpr int kKeyPlanesStart<PlaneRole<P>> = Cipher<TableRole<P>>::bytes;

// The ciphers of a block's warps. Every thread of the block must construct one.
template <class P, bool hybrid = kIsHybrid<P::method>>
struct Ciphers {
  const Cipher<P> main;

  template <class Keys>
  __device__ explicit Ciphers(const Keys& schedule) : main(schedule) {}

  // Of shared memory, with the T-table method or a hybrid.
  __device__ static constexpr int bytes() { return Cipher<P>::bytes; }

  // Calls work(cipher, first, count) with this warp's cipher, and the blocks or sectors that fall to that cipher.
  // With `is_for_tables`, a hybrid's bitsliced warps get none.
  template <class Work>
  __device__ __forceinline__ void divide(uint64_t blocks, Work work, bool /* is_for_tables */ = false) const {
    work(main, 0, blocks);
  }
};

template <class P>
struct Ciphers<P, true> {
  const Cipher<TableRole<P>> main;
  const Cipher<PlaneRole<P>> planes;

  template <class Keys>
  __device__ explicit Ciphers(const Keys& schedule) : main(schedule), planes(schedule) {}

  __device__ static constexpr int bytes() { return kKeyPlanesStart<PlaneRole<P>> + KeyPlanes<PlaneRole<P>>::bytes; }

  template <class Work>
  __device__ __forceinline__ void divide(uint64_t blocks, Work work, bool is_for_tables = false) const {
    const uint64_t share = blocks * (100 - P::sliced_percent) / 100 / 32 * 32;  // Both parts stay aligned.
    const uint64_t tabled = is_for_tables ? blocks : share;
    if (__shfl_sync(~0u, threadIdx.x, 0) < TableRole<P>::workers) work(main, 0, tabled);
    else work(planes, tabled, blocks - tabled);
  }
};

}  // namespace aes
