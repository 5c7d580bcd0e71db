// CBC decryption. A block needs its neighbour's ciphertext, so it cannot be done in place.
#pragma once

#include "hybrid.cuh"

namespace aes {

// `iv` is the ciphertext before `in`. `keys` is the schedule, or a cipher that the whole block has made of it.
template <class P, class Keys>
__device__ __forceinline__ void cbc_blocks(const Keys& keys, const Block& iv, const SliceOf<P>* in, SliceOf<P>* out,
                                           uint64_t bytes) {
  // Eight neighbours would hold 32 registers through the bitsliced rounds, so they are loaded afterwards.
  constexpr bool neighbours_last = P::method == Method::bitsliced;
  const Cipher<P> cipher(keys);
  const Share<P> share(bytes / 16);
  for (uint32_t line = share.first; line < share.end; ++line) {
    SliceOf<P> slices[P::in_flight], previous[P::in_flight];
    share.load(in, line, slices);
    if constexpr (neighbours_last) cipher.apply(slices);
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) {
      previous[k] = share.load(in, share.index(line, k) - 1);
      if (share.index(line, k) == 0) previous[k] = own_slice<P>(iv);
    }
    if constexpr (!neighbours_last) cipher.apply(slices);
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) slices[k] = slices[k] ^ previous[k];
    share.store(out, line, slices);
  }
}

// The blocks that fall to one of a hybrid's ciphers.
template <class P>
__device__ __forceinline__ void cbc_part(const Cipher<P>& cipher, const Block& iv, const Block* in, Block* out,
                                         uint64_t first, uint64_t count) {
  Block before = iv;
  if (first != 0) before = in[first - 1];
  cbc_blocks<P>(cipher, before, in + first, out + first, 16 * count);
}

template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    cbc_kernel(const GPU_GRID_CONSTANT Schedule schedule, Block iv, const SliceOf<P>* in, SliceOf<P>* out,
               uint64_t bytes) {
  if constexpr (kIsHybrid<P::method>) {
    Ciphers<P>(schedule).divide(bytes / 16, [=](const auto& cipher, uint64_t first, uint64_t count) {
      cbc_part(cipher, iv, in, out, first, count);
    });
  } else {
    cbc_blocks<P>(schedule, iv, in, out, bytes);
  }
}

}  // namespace aes
