// CTR as OpenSSL has it: the whole 128-bit counter counts, and the last block may be partial.
#pragma once

#include "hybrid.cuh"
#include "keystream.cuh"
#include "plane_cache.cuh"

namespace aes {

template <class P>
__device__ __forceinline__ auto make_keystream(const Cipher<P>& cipher, const Share<P>& share, const Number& start) {
  if constexpr (P::counter_cache == CounterCache::off) return PlainKeystream<P>(cipher, share, start);
  else if constexpr (P::counter_cache == CounterCache::planes) return CachedPlanes<P>(cipher, share, start);
  else return CachedKeystream<P>(cipher, share, start);
}

// With `reads` off there is no input, and the output is the keystream.
template <bool reads, class P>
__device__ __forceinline__ void ctr_blocks(const Cipher<P>& cipher, const Number& start, const SliceOf<P>* in,
                                           SliceOf<P>* out, uint64_t blocks) {
  const Share<P> share(blocks, uint32_t(start.limb[0] % kLineBlocks<P>));
  auto keystream = make_keystream(cipher, share, start);
  for (uint32_t line = share.first; line < share.end; ++line) {
    SliceOf<P> data[P::in_flight] = {}, pads[P::in_flight];
    if constexpr (reads) share.load(in, line, data);
    keystream.next(line, pads);
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) data[k] = data[k] ^ pads[k];
    share.store(out, line, data);
  }
}

template <class P, bool reads>
__device__ __forceinline__ void ctr(const SlicedSchedule& schedule, const Number& start, const SliceOf<P>* in,
                                    SliceOf<P>* out, uint64_t bytes) {
  const Ciphers<P> ciphers(schedule);
  const uint64_t whole = bytes / 16;
  ciphers.divide(whole, [&](const auto& cipher, uint64_t first, uint64_t count) {
    const uint64_t low = start.limb[0] + first;
    ctr_blocks<reads>(cipher, {{low, start.limb[1] + (low < first)}}, reads ? in + first : in, out + first, count);
  });
  if (const int tail = int(bytes % 16); tail != 0 && blockIdx.x == 0 && threadIdx.x == 0) {
    Block last = ciphers.main.alone(counter_block(start, whole));
    if constexpr (reads) last = last ^ load_bytes<16>(reinterpret_cast<const uint8_t*>(in) + 16 * whole, tail);
    store_bytes(reinterpret_cast<uint8_t*>(out) + 16 * whole, last, tail);
  }
}

template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    ctr_kernel(const GPU_GRID_CONSTANT SlicedSchedule schedule, Number start, const SliceOf<P>* in, SliceOf<P>* out,
               uint64_t bytes) {
  ctr<P, true>(schedule, start, in, out, bytes);
}

template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    keystream_kernel(const GPU_GRID_CONSTANT SlicedSchedule schedule, Number start, SliceOf<P>* out, uint64_t bytes) {
  ctr<P, false>(schedule, start, nullptr, out, bytes);
}

}  // namespace aes
