// CBC decryption. A block needs its neighbour's ciphertext, so it cannot be done in place.
#pragma once

#include "hybrid.cuh"

namespace aes {

// `before` is this thread's slice of the ciphertext before `in`.
template <class P>
__device__ __forceinline__ void cbc_blocks(const Cipher<P>& cipher, const SliceOf<P>& before, const SliceOf<P>* in,
                                           SliceOf<P>* out, uint64_t blocks) {
  // Eight neighbours would hold 32 registers through the bitsliced rounds, so they are loaded afterwards.
  constexpr bool neighbours_last = P::method == Method::bitsliced;
  const Share<P> share(blocks);
  for (uint32_t line = share.first; line < share.end; ++line) {
    SliceOf<P> slices[P::in_flight], previous[P::in_flight];
    share.load(in, line, slices);
    if constexpr (neighbours_last) cipher.apply(slices);
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) {
      previous[k] = share.load(in, share.index(line, k) - 1);
      if (share.index(line, k) == 0) previous[k] = before;
    }
    if constexpr (!neighbours_last) cipher.apply(slices);
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) slices[k] = slices[k] ^ previous[k];
    share.store(out, line, slices);
  }
}

template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    cbc_kernel(const GPU_GRID_CONSTANT Schedule schedule, Block iv, const SliceOf<P>* in, SliceOf<P>* out,
               uint64_t bytes) {
  Ciphers<P>(schedule).divide(bytes / 16, [=](const auto& cipher, uint64_t first, uint64_t count) {
    SliceOf<P> before = own_slice<P>(iv);
    if (first != 0) before = in[first - 1];
    cbc_blocks(cipher, before, in + first, out + first, count);
  });
}

}  // namespace aes
