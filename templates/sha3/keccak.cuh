// The parts of Keccak-f[1600] (FIPS 202) that every method shares. Lane (x, y) has the index x + 5y.
#pragma once

#include "lane.cuh"

namespace sha3 {

constexpr int kRounds = 24, kLanes = 25;

template <class L>
__device__ __forceinline__ L column_parity(L y0, L y1, L y2, L y3, L y4) {
  constexpr uint8_t sum = gpu::kFirst ^ gpu::kSecond ^ gpu::kThird;
  return logic<sum>(logic<sum>(y0, y1, y2), y3, y4);
}

// One instruction a word. Adding the two parities first would cost ten more a round.
template <class L>
__device__ __forceinline__ L theta(L lane, L left_parity, L right_parity) {
  return logic<gpu::kFirst ^ gpu::kSecond ^ gpu::kThird>(lane, left_parity, right_parity.rotated(1));
}

struct Offsets {
  uint8_t at[kLanes];
};

__host__ __device__ constexpr Offsets rho_offsets() {
  Offsets offsets = {};
  for (int t = 0, x = 1, y = 0; t < 24; ++t) {
    offsets.at[x + 5 * y] = uint8_t((t + 1) * (t + 2) / 2 % 64);
    const int next = (2 * x + 3 * y) % 5;
    x = y, y = next;
  }
  return offsets;
}

// The lane that pi brings to (x % 5, y).
__host__ __device__ constexpr uint32_t pi_source(uint32_t x, uint32_t y) { return (x + 3 * y) % 5 + 5 * (x % 5); }

template <class L>
__device__ __forceinline__ L chi(L lane, L next, L after_next) {
  return logic<gpu::kFirst ^ (~gpu::kSecond & gpu::kThird)>(lane, next, after_next);
}

template <Rotation rotation>
struct RoundConstants {
  Lane<rotation> at[kRounds];
};

// Seven outputs of the shift register x^8 + x^6 + x^5 + x^4 + 1 a round, at bits 0, 1, 3, 7, ... 63.
template <Rotation rotation>
__host__ __device__ constexpr RoundConstants<rotation> make_round_constants() {
  RoundConstants<rotation> constants = {};
  uint32_t shift_register = 1;
  for (Lane<rotation>& constant : constants.at) {
    for (int bit = 0; bit < 64; bit = 2 * bit + 1) {
      const bool interleaved = rotation == Rotation::interleave;
      uint32_t& word = (interleaved ? bit % 2 : bit / 32) ? constant.b : constant.a;
      word |= (shift_register & 1) << (interleaved ? bit / 2 : bit % 32);
      shift_register = shift_register << 1 ^ (shift_register >> 7) * 0x171;
    }
  }
  return constants;
}

template <Rotation rotation>
__constant__ const RoundConstants<rotation> round_constants = make_round_constants<rotation>();

}  // namespace sha3
