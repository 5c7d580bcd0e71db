// The leaves: SHAKE of each, by a thread of its own.
#pragma once

#include "layout.cuh"
#include "loaded.cuh"
#include "sha3/thread_state.cuh"

namespace parallelhash {

constexpr int kLeafThreads = 128;  // As in template.toml.

template <class P>
class LeafSponge {
  using Block = sha3::Chunk<AllLanesLoaded<P>>;

  // A warp's load touches 32 cache lines, and a whole block's loads in a row would stall the warp.
  static constexpr int parts = 3, part_rounds = sha3::kRounds / parts, part_lanes = (Block::lanes + parts - 1) / parts;

  sha3::ThreadState<AllLanesLoaded<P>> state_;

  __device__ __forceinline__ void permute_and_load(const uint64_t* from, Block& next) {
#pragma unroll
    for (int part = 0; part < parts; ++part) {
#pragma unroll
      for (int i = part * part_lanes; i < (part + 1) * part_lanes; ++i) {
        if (i < int(Block::lanes)) next.values[i] = from[i];
      }
#pragma unroll(P::leaf_unroll)
      for (int round = 0; round < part_rounds; ++round) state_.round(part * part_rounds + round);
    }
  }

 public:
  // One or more whole blocks, which are not the last.
  __device__ __forceinline__ void absorb_aligned(const uint64_t* from, uint64_t blocks) {
    Block next = {};
#pragma unroll
    for (uint32_t i = 0; i < Block::lanes; ++i) next.values[i] = from[i];
#pragma unroll 1
    for (; blocks != 0; --blocks) {
      state_.absorb(next, true);
      if (blocks > 1) from += Block::lanes;  // The final one is loaded again, so that nothing past it is read.
      permute_and_load(from, next);
    }
  }

  // What is left of the leaf, of any length and at any address, and the padding.
  __device__ __forceinline__ void absorb_rest(const uint8_t* data, uint64_t length) {
    constexpr uint32_t plenty = sha3::Chunk<P>::plenty;
    for (;; data += P::rate, length -= P::rate) {
      const sha3::Chunk<P> chunk{data, length < plenty ? uint32_t(length) : plenty};
      Block block;
      chunk.read(false, block.values);
      block.last = chunk.is_last();
      state_.absorb(block, false);
#pragma unroll 1
      for (int round = 0; round < sha3::kRounds; ++round) state_.round(round);
      if (block.last) break;
    }
  }

  __device__ __forceinline__ void squeeze(uint8_t* to) const { state_.squeeze(to, P::leaf_digest_bytes); }
};

template <class P>
__global__ void __launch_bounds__(kLeafThreads, 1)
    leaves_kernel(const uint8_t* message, uint64_t bytes, uint64_t customization_length, uint64_t block_length,
                  uint64_t* root_input) {
  const Layout<P> layout(bytes, customization_length, block_length);
  uint8_t* const digests = reinterpret_cast<uint8_t*>(root_input) + layout.digests_at;
  const bool aligned = (sha3::low_bits(message) | uint32_t(block_length)) % 8 == 0;  // Alike in a warp, or it diverges.
  for (uint64_t leaf = uint64_t(blockIdx.x) * kLeafThreads + threadIdx.x; leaf < layout.leaves;
       leaf += uint64_t(gridDim.x) * kLeafThreads) {
    const uint64_t start = leaf * block_length;
    const uint64_t length = bytes - start < block_length ? bytes - start : block_length;
    const uint64_t blocks = aligned ? length / P::rate : 0;
    LeafSponge<P> sponge;
    if (blocks != 0) sponge.absorb_aligned(reinterpret_cast<const uint64_t*>(message + start), blocks);
    sponge.absorb_rest(message + start + blocks * P::rate, length - blocks * P::rate);
    sponge.squeeze(digests + leaf * P::leaf_digest_bytes);
  }
}

}  // namespace parallelhash
