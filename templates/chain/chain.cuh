// Tomoiaga and Stratulat's chain: block = AES(block + addend), over and over. No step can start before the last ends.
#pragma once

#include "aes/cipher.cuh"

namespace chain {

// The whole block of threads fills the table. Then one warp runs the chain, and all its lanes get the same answer.
template <class P>
__global__ void __launch_bounds__(P::block_size)
    chain_kernel(const GPU_GRID_CONSTANT aes::Schedule schedule, aes::Block first, aes::Block addend, uint64_t steps,
                 aes::SliceOf<P>* last) {
  const aes::Cipher<P> cipher(schedule);
  if (threadIdx.x >= 32) return;
  const aes::SliceOf<P> own_addend = aes::own_slice<P>(addend);
  aes::SliceOf<P> block[1] = {aes::own_slice<P>(first)};
#pragma unroll 1
  for (uint64_t step = 0; step < steps; ++step) {
    block[0] = block[0] ^ own_addend;
    cipher.apply(block);
  }
  if (threadIdx.x < P::lanes) last[threadIdx.x] = block[0];
}

}  // namespace chain
