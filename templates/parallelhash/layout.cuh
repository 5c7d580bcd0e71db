// What the root absorbs, as it lies in scratch memory. In the standard's terms, that is
//   bytepad(encode_string("ParallelHash") || encode_string(S), rate)
//   || left_encode(B) || the leaves' digests || right_encode(leaves) || right_encode(L) || cSHAKE's padding
#pragma once

#include "portable.cuh"

namespace parallelhash {

constexpr uint32_t kNameBytes = 12;  // Of "ParallelHash".

// A number is encoded as its big-endian bytes, at least one, with their count before or after them.
__device__ __forceinline__ uint32_t digits(uint64_t number) {
  uint32_t count = 1;
  while (count < 8 && number >> 8 * count != 0) ++count;
  return count;
}

__device__ __forceinline__ uint32_t encoded_bytes(uint64_t number) { return digits(number) + 1; }

// The members that end in `_at` are offsets in bytes.
template <class P>
struct Layout {
  uint64_t leaves, customization_at, block_length_at, digests_at, counts_at;

  __device__ static uint64_t whole_blocks(uint64_t bytes) { return (bytes + P::rate - 1) / P::rate * P::rate; }

  __device__ Layout(uint64_t bytes, uint64_t customization_length, uint64_t block_length) {
    leaves = (bytes + block_length - 1) / block_length;
    const uint32_t name_end = encoded_bytes(P::rate) + encoded_bytes(8 * kNameBytes) + kNameBytes;
    customization_at = name_end + encoded_bytes(8 * customization_length);
    block_length_at = whole_blocks(customization_at + customization_length);
    digests_at = block_length_at + encoded_bytes(block_length);
    counts_at = digests_at + leaves * P::leaf_digest_bytes;
  }
};

}  // namespace parallelhash
