// The tweaks of XTS: a sector's is its number, encrypted, and each further block's is x times the last.
#pragma once

#include "hybrid.cuh"

namespace aes {

// Multiplies a tweak by x^n in GF(2^128), for n from 0 to 32. The modulus is x^128 + x^7 + x^2 + x + 1.
__device__ __forceinline__ Block times_x(const Block& t, uint32_t n) {
  const auto shifted = [n](uint32_t high, uint32_t low) { return uint32_t((uint64_t(high) << 32 | low) << n >> 32); };
  const uint32_t over = shifted(0, t.column[3]);
  return {{shifted(t.column[0], 0) ^ over ^ over << 1 ^ over << 2 ^ over << 7,
           shifted(t.column[1], t.column[0]) ^ over >> 31 ^ over >> 30 ^ over >> 25, shifted(t.column[2], t.column[1]),
           shifted(t.column[3], t.column[2])}};
}

// Tweaks are always encrypted, so a decrypting kernel needs a forward S-box too. It leaks no more than the data's does:
// it has no table where that has none, and it is in every bank where the T-tables are, at the end of shared memory.
// The bitsliced method takes its rounds for one block from here too.
template <class P>
__device__ __forceinline__ auto tweak_rounds() {
  constexpr bool has_ttables = P::method == Method::ttable || kIsHybrid<P::method>;
  if constexpr (has_ttables && P::memory == Memory::shared && P::replicas == 32) {
    return BytewiseRounds<Memory::shared, false, Ciphers<P>::bytes(), 32>{};
  } else if constexpr (P::method == Method::bitsliced) {
    return BytewiseRounds<Memory::circuit, false>{};
  } else if constexpr (P::sbox == Memory::computed || P::sbox == Memory::circuit) {
    return BytewiseRounds<P::sbox, false>{};
  } else {
    return BytewiseRounds<Memory::global, false>{};
  }
}

template <class P>
__device__ __forceinline__ Block sector_tweak(const Ciphers<P>& ciphers, const Schedule& schedule, uint64_t first,
                                              uint32_t sector) {
  const uint64_t low = first + sector;
  const Block number = {{uint32_t(low), uint32_t(low >> 32), low < first, 0}};
  constexpr bool has_own_rounds = P::inverse || P::method == Method::bitsliced;
  if constexpr (has_own_rounds) return apply_alone<P::rounds>(tweak_rounds<P>(), schedule, number);
  else return apply_alone<P::rounds>(ciphers.main.rounds, schedule, number);
}

}  // namespace aes
