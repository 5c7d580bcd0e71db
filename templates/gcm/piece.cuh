// A few neighbouring lanes encrypt or decrypt a short message, or a piece of a long one, and hash it.
#pragma once

#include "horner.cuh"
#include "message_cipher.cuh"
#include "realigner.cuh"
#include "tag.cuh"

namespace gcm {

// A message that is longer is cut into pieces of this size, which the whole GPU shares. 128 blocks a lane make a
// piece's key schedule and its power of H a few percent of its work. launches.toml has the same number.
template <class P>
constexpr uint32_t kPieceBytes = 128 * 16 * P::message_lanes;

// With no bytes, and not the first of its message, it is no work.
struct Piece {
  const uint8_t *aad, *in;
  uint8_t* out;
  uint64_t aad_bytes, message_bytes;
  uint32_t first_block, bytes;
  bool is_first;  // It then also takes the associated data, the lengths and the tag's mask.
};

// The sum over a message's lanes, of which the last has the latest block. Every one of them gets it.
template <class P>
__device__ __forceinline__ Element join_lanes(Element sum, Element h) {
#pragma unroll 1
  for (uint32_t distance = 1; distance < P::message_lanes; distance *= 2, h = square<P>(h)) {
    const Element other = from_lane(sum, threadIdx.x % 32 ^ distance);
    const bool is_later = threadIdx.x & distance;
    // A choice between whole elements would go through local memory.
    const Element earlier = {is_later ? other.low : sum.low, is_later ? other.high : sum.high};
    sum = multiply<P>(earlier, h) ^ earlier ^ sum ^ other;
  }
  return sum;
}

// The one block that GHASH cannot tell from the associated data. Zero blocks before the first change nothing, so the
// lanes start as far before it as lets them end together.
template <class P>
__device__ __forceinline__ Block folded_aad(const Piece& piece, const Element& h, const Element& step) {
  constexpr int lanes = P::message_lanes;
  const int64_t blocks = piece.is_first ? blocks_in(piece.aad_bytes) : 0;
  Element sum = {};
#pragma unroll 1
  for (int64_t i = blocks - (blocks + lanes - 1) / lanes * lanes + threadIdx.x % lanes; i < blocks; i += lanes) {
    if (i >= lanes) sum = multiply<P>(sum, step);
    if (i >= 0) sum = sum ^ element_of(load_block(piece.aad + 16 * i, piece.aad_bytes - 16 * i));
  }
  return block_of(join_lanes<P>(sum, h));
}

// The loop of `process_piece`, for a warp in which some piece is not aligned.
template <class P, class Cipher>
__device__ __forceinline__ void take_realigned_turns(Cipher& cipher, const Piece& piece, int slots,
                                                     Horner<P, P::in_flight>& horner, Block& aad_then_mask) {
  constexpr int n = P::in_flight, lanes = P::message_lanes;
  const int blocks = int(blocks_in(piece.bytes));
  const int turns = int(warp_max<lanes>(slots) + lanes * n - 1) / (lanes * n);
  int start = blocks - turns * lanes * n;
  Realigner<lanes> realigner(piece.in, piece.out, piece.bytes, start);
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn, start += lanes * n) {
    const int first = start + int(threadIdx.x % lanes);
    uint32_t counters[n];
    Block loaded[n], pads[n], hashed[n];
#pragma unroll
    for (int k = 0, i = first; k < n; ++k, i += lanes) {
      loaded[k] = realigner.start_load(i);
      counters[k] = piece.first_block + 2 + (i < 0 ? -1 : i);
    }
    __syncwarp();  // Or ptxas saves registers by loading late in the cipher.
    cipher.pads(counters, pads);
#pragma unroll
    for (int k = 0, i = first; k < n; ++k, i += lanes) {
      const Block data = realigner.finish_load(i, loaded[k]);  // With zeros wherever the piece has no bytes.
      const Block result = data ^ pads[k];
      realigner.store(i, result);
      if (i == -1) {
        hashed[k] = aad_then_mask;
        aad_then_mask = pads[k];
      } else if (P::decrypts || i < 0) {
        hashed[k] = data;
      } else {
        hashed[k] = i < int(piece.bytes / 16) ? result : first_bytes(piece.bytes % 16, result);
      }
    }
    horner.add(hashed);
  }
  realigner.finish(blocks);
}

// Returns the piece's part of its message's tag, in each of its lanes. The whole warp must call it together.
template <class P, class Cipher>
__device__ __forceinline__ Element process_piece(Cipher& cipher, const Piece& piece, uint32_t table_start) {
  constexpr int n = P::in_flight, lanes = P::message_lanes;
  const Element h = hash_key(cipher.encrypted_zero()), step = power<P, lanes>(h);
  if constexpr (P::hash == Hash::tables) __syncwarp();  // The last message's table is no longer read.
  Horner<P, n> horner(step, {table_start, threadIdx.x % 32, 32});
  if constexpr (P::hash == Hash::tables) __syncwarp();

  // Block -1 has the counter of the tag's mask, and the associated data's place in the hash. Its lane swaps the two.
  Block aad_then_mask = folded_aad<P>(piece, h, step);
  const int blocks = int(blocks_in(piece.bytes)), slots = blocks + piece.is_first, whole = int(piece.bytes / 16);
  const bool aligned = past_boundary(piece.in, 16) == 0 && past_boundary(piece.out, 16) == 0;
  if (__any_sync(~0u, !aligned)) {
    take_realigned_turns<P>(cipher, piece, slots, horner, aad_then_mask);
  } else {
    // The warp's pieces end together. The shorter ones start further before their first block, on zeros.
#pragma unroll 1
    for (int turns = int(warp_max<lanes>(slots) + lanes * n - 1) / (lanes * n); turns > 0; --turns) {
      const int first = blocks - turns * lanes * n + int(threadIdx.x % lanes);
      const bool is_plain = aligned && first >= 0 && first + (n - 1) * lanes < whole;
      uint32_t counters[n];
      Block data[n], result[n];
      if (is_plain) {
#pragma unroll
        for (int k = 0; k < n; ++k) data[k] = reinterpret_cast<const Block*>(piece.in)[first + k * lanes];
      } else {
#pragma unroll
        for (int k = 0, i = first; k < n; ++k, i += lanes) {
          data[k] = i < 0 ? Block{} : load_block(piece.in + 16 * i, piece.bytes - 16 * i);
        }
      }
#pragma unroll
      for (int k = 0, i = first; k < n; ++k, i += lanes) counters[k] = piece.first_block + 2 + (i < 0 ? -1 : i);
      cipher.pads(counters, result);
#pragma unroll
      for (int k = 0; k < n; ++k) result[k] = result[k] ^ data[k];
      Block(&hashed)[n] = P::decrypts ? data : result;
      if (is_plain) {
#pragma unroll
        for (int k = 0; k < n; ++k) reinterpret_cast<Block*>(piece.out)[first + k * lanes] = result[k];
      } else {
#pragma unroll
        for (int k = 0, i = first; k < n; ++k, i += lanes) {
          const Block pad = result[k];
          if (i >= 0) result[k] = store_block(piece.out + 16 * i, result[k], piece.bytes - 16 * i);
          else if (i == -1) hashed[k] = aad_then_mask, aad_then_mask = pad;
          else hashed[k] = {};
        }
      }
      horner.add(hashed);
    }
  }

  const uint32_t mask_lane = threadIdx.x % 32 / lanes * lanes + uint32_t(-1 - blocks) % lanes;
  const Element mask = from_lane(element_of(aad_then_mask), mask_lane);
  const uint64_t blocks_after = blocks_in(piece.message_bytes) - piece.first_block - blocks;
  const Element sum = times_power<P>(join_lanes<P>(horner.sum, h), h, blocks_after + 1);
  const Element lengths = piece.is_first ? lengths_block(piece.aad_bytes, piece.message_bytes) : Element{};
  return multiply<P>(sum ^ lengths, h) ^ (piece.is_first ? mask : Element{});
}

}  // namespace gcm
