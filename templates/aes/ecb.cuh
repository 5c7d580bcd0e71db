// ECB: each block is encrypted or decrypted alone.
#pragma once

#include "hybrid.cuh"

namespace aes {

template <class P>
__device__ __forceinline__ void ecb_blocks(const Cipher<P>& cipher, const SliceOf<P>* in, SliceOf<P>* out,
                                           uint64_t blocks) {
  const Share<P> share(blocks);
  for (uint32_t line = share.first; line < share.end; ++line) {
    SliceOf<P> slices[P::in_flight];
    share.load(in, line, slices);
    cipher.apply(slices);
    share.store(out, line, slices);
  }
}

template <class P, class Keys>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    ecb_kernel(const GPU_GRID_CONSTANT Keys schedule, const SliceOf<P>* in, SliceOf<P>* out, uint64_t bytes) {
  Ciphers<P>(schedule).divide(bytes / 16, [=](const auto& cipher, uint64_t first, uint64_t count) {
    ecb_blocks(cipher, in + first, out + first, count);
  });
}

}  // namespace aes
