// CBC decryption. A block needs its neighbour's ciphertext, so it cannot be done in place.
#pragma once

#include "cipher.cuh"
#include "share.cuh"

namespace aes {

template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    cbc_kernel(const GPU_GRID_CONSTANT Schedule schedule, Block iv, const SliceOf<P>* in, SliceOf<P>* out,
               uint64_t bytes) {
  const Cipher<P> cipher(schedule);
  const Share<P> share(bytes / 16);
  for (uint32_t line = share.first; line < share.end; ++line) {
    SliceOf<P> slices[P::in_flight], previous[P::in_flight];
    share.load(in, line, slices);
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) {
      previous[k] = share.load(in, share.index(line, k) - 1);
      if (share.index(line, k) == 0) previous[k] = own_slice<P>(iv);
    }
    cipher.apply(slices);
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) slices[k] = slices[k] ^ previous[k];
    share.store(out, line, slices);
  }
}

}  // namespace aes
