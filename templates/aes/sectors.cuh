// Where the sectors of XTS lie, and how the bitsliced method goes through them.
#pragma once

#include "tweaks.cuh"

namespace aes {

// The last sector may be short, but has 16 bytes or more.
struct Sectors {
  uint64_t size, bytes;

  __device__ uint32_t count() const { return uint32_t((bytes + size - 1) / size); }
  __device__ bool are_aligned() const { return size % 16 == 0; }
  __device__ uint64_t start(uint32_t sector) const { return uint64_t(sector) * uint32_t(size); }

  __device__ uint32_t length(uint32_t sector) const {
    return uint32_t(bytes - start(sector) < size ? bytes - start(sector) : size);
  }

  // Those before the two that ciphertext stealing takes, if it does.
  __device__ uint32_t plain_blocks(uint32_t sector) const {
    const uint32_t own = length(sector);
    return own / 16 - (own % 16 != 0);
  }
};

// A lane's place as its warp goes through up to 32 sectors, 32 blocks at a step. Lane l knows the tweak of the l-th.
class SectorWalk {
  const Sectors& sectors_;
  const Block& own_tweak_;
  const uint32_t first_, end_;
  uint32_t sector_;
  int32_t left_;  // The sector's plain blocks from this step on.

  __device__ __forceinline__ void enter_sector() {
    left_ = has_ended() ? 0 : sectors_.plain_blocks(sector_);
    offset = sectors_.start(sector_) + 16 * (threadIdx.x % 32);
    tweak = times_x(from_lane(own_tweak_, (sector_ - first_) % 32), threadIdx.x % 32);
  }

 public:
  uint64_t offset;  // In bytes.
  Block tweak;

  __device__ __forceinline__ SectorWalk(const Sectors& sectors, const Block& own_tweak, uint32_t first, uint32_t end)
      : sectors_(sectors), own_tweak_(own_tweak), first_(first), end_(end), sector_(first) {
    enter_sector();
  }

  __device__ bool has_ended() const { return sector_ >= end_; }
  __device__ bool has_block() const { return int32_t(threadIdx.x % 32) < left_; }

  // The whole warp must call it together.
  __device__ __forceinline__ void step() {
    if (left_ > 32) {
      left_ -= 32;
      offset += 16 * 32;
      tweak = times_x(tweak, 32);
    } else {
      ++sector_;
      enter_sector();
    }
  }
};

// A thread's blocks come from as many sectors as it takes, so that 512-byte sectors fill the planes too.
template <class P>
__device__ __forceinline__ void xts_sliced(const Cipher<P>& cipher, SectorWalk walk, const uint8_t* in, uint8_t* out,
                                           bool aligned) {
  constexpr int n = P::in_flight;
  while (!walk.has_ended()) {
    SectorWalk ahead = walk;  // Walking twice frees the tweaks' 32 registers during the rounds.
    Block blocks[n] = {}, tweaks[n];
#pragma unroll
    for (int k = 0; k < n; ++k, ahead.step()) {
      tweaks[k] = ahead.tweak;
      if (!ahead.has_block()) continue;
      if (aligned) blocks[k] = *reinterpret_cast<const Block*>(in + ahead.offset);
      else blocks[k] = load_bytes<16>(in + ahead.offset);
    }
#pragma unroll
    for (int k = 0; k < n; ++k) blocks[k] = blocks[k] ^ tweaks[k];
    cipher.apply(blocks);
#pragma unroll
    for (int k = 0; k < n; ++k, walk.step()) {
      if (!walk.has_block()) continue;
      if (aligned) *reinterpret_cast<Block*>(out + walk.offset) = blocks[k] ^ walk.tweak;
      else store_bytes(out + walk.offset, blocks[k] ^ walk.tweak);
    }
  }
}

}  // namespace aes
