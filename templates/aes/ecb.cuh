// ECB: each block is encrypted or decrypted alone.
#pragma once

#include "bitsliced.cuh"
#include "share.cuh"

namespace aes {

template <class P, class Keys>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    ecb_kernel(const GPU_GRID_CONSTANT Keys schedule, const SliceOf<P>* in, SliceOf<P>* out, uint64_t bytes) {
  const Cipher<P> cipher(schedule);
  const Share<P> share(bytes / 16);
  for (uint32_t line = share.first; line < share.end; ++line) {
    SliceOf<P> slices[P::in_flight];
    share.load(in, line, slices);
    cipher.apply(slices);
    share.store(out, line, slices);
  }
}

}  // namespace aes
