// ECB: each block is encrypted alone.
#pragma once

#include "cipher.cuh"
#include "share.cuh"

namespace aes {

template <class P>
__global__ void __launch_bounds__(P::block_size, 1)
    ecb_kernel(const GPU_GRID_CONSTANT Schedule schedule, const Block* in, Block* out, uint64_t bytes) {
  const Cipher<P> cipher(schedule);
  const Share<P> share(bytes / 16);
  for (uint32_t line = share.first_line; line < share.end_line; ++line) {
    Block blocks[P::in_flight];
    share.load(in, line, blocks);
    cipher.encrypt(blocks);
    share.store(out, line, blocks);
  }
}

}  // namespace aes
