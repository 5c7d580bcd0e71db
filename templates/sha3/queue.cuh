// Messages of mixed lengths, with no waiting: a thread takes its warp's next message as soon as it is done with one.
#pragma once

#include "sponge.cuh"

namespace sha3 {

// Each turn of the loop is one block for every thread, so a long message holds up only its own thread.
template <class P, class Batch>
__device__ __forceinline__ void hash_from_queue(const Batch& batch, uint8_t* outputs, uint64_t output_length) {
  const uint64_t warps = uint64_t(gridDim.x) * (P::block_size / 32);
  const uint64_t warp = uint64_t(blockIdx.x) * (P::block_size / 32) + threadIdx.x / 32;
  const uint64_t share = (batch.count + warps - 1) / warps;
  const uint64_t end = (warp + 1) * share < batch.count ? (warp + 1) * share : batch.count;
  const uint32_t lanes_before = (1u << threadIdx.x % 32) - 1;
  uint64_t untaken = warp * share;
  uint64_t own = 0;
  bool is_free = true;
  Message rest = {batch.messages, 0};
  Sponge<P> sponge;
  for (;;) {
    const uint32_t free_lanes = __ballot_sync(~0u, is_free);
    if (free_lanes == ~0u && untaken >= end) return;
    if (is_free) {
      own = untaken + __popc(free_lanes & lanes_before);
      is_free = own >= end;
      if (is_free) rest.length = 0;
      else rest = batch[own];
      sponge = {};
    }
    untaken += __popc(free_lanes);
    const bool is_last = sponge.absorb_block(rest);  // Lanes that got no message keep in step, on no bytes.
    if (is_last && !is_free) sponge.squeeze(outputs + own * output_length, output_length);
    is_free = is_last;
  }
}

}  // namespace sha3
