// CTR as OpenSSL has it: the whole 128-bit counter counts, and the last block may be partial.
#pragma once

#include "keystream.cuh"

namespace aes {

template <class P>
__device__ __forceinline__ void ctr_tail(const Cipher<P>& cipher, Block counter, const Block* in, Block* out, int bytes) {
#pragma unroll 1
  for (int round = 0; round <= P::rounds; ++round) counter = cipher.apply_round(counter, round);
  const uint8_t* from = reinterpret_cast<const uint8_t*>(in);
  uint8_t* to = reinterpret_cast<uint8_t*>(out);
#pragma unroll
  for (int i = 0; i < 15; ++i) {
    if (i < bytes) to[i] = uint8_t(from[i] ^ byte_of(counter.column[i / 4], i % 4));
  }
}

template <class P>
__global__ void __launch_bounds__(P::block_size, 1)
    ctr_kernel(const GPU_GRID_CONSTANT Schedule schedule, Counter start, const Block* in, Block* out, uint64_t bytes) {
  const Cipher<P> cipher(schedule);
  const uint64_t whole = bytes / 16;
  const Share<P> share(whole, uint32_t(start.low % kLineBlocks));
  Keystream<P> keystream(cipher, share, start);
  for (uint32_t line = share.first_line; line < share.end_line; ++line) {
    Block data[P::in_flight], pads[P::in_flight];
    share.load(in, line, data);
    keystream.next(line, pads);
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) data[k] = data[k] ^ pads[k];
    share.store(out, line, data);
  }
  if (bytes % 16 != 0 && blockIdx.x == 0 && threadIdx.x == 0) {
    ctr_tail(cipher, counter_block(start, whole), in + whole, out + whole, int(bytes % 16));
  }
}

}  // namespace aes
