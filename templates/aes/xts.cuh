// XTS (IEEE 1619), with ciphertext stealing. A warp takes 32 sectors at a time: each lane encrypts
// one sector's tweak, and then the warp goes through the sectors together.
#pragma once

#include "cipher.cuh"
#include "share.cuh"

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
template <class P>
__device__ __forceinline__ auto tweak_rounds() {
  if constexpr (P::method == Method::ttable && P::memory == Memory::shared && P::replicas == 32) {
    constexpr int start = Rounds<P>::bytes + (P::round_keys == KeyStore::shared ? 16 * (P::rounds + 1) : 0);
    return BytewiseRounds<Memory::shared, false, start, 32>{};
  } else if constexpr (P::sbox == Memory::computed || P::sbox == Memory::circuit) {
    return BytewiseRounds<P::sbox, false>{};
  } else {
    return BytewiseRounds<Memory::global, false>{};
  }
}

template <class P>
__device__ __forceinline__ Block sector_tweak(const Cipher<P>& cipher, const Schedule& schedule, uint64_t first,
                                              uint32_t sector) {
  const uint64_t low = first + sector;
  const Block number = {{uint32_t(low), uint32_t(low >> 32), low < first, 0}};
  if constexpr (P::inverse) return apply_alone<P::rounds>(tweak_rounds<P>(), schedule, number);
  else return apply_alone<P::rounds>(cipher.rounds, schedule, number);
}

// A sector's first `blocks` blocks, by the whole warp.
template <class P>
__device__ __forceinline__ void xts_blocks(const Cipher<P>& cipher, Block tweak, const uint8_t* in, uint8_t* out,
                                           uint32_t blocks, bool aligned) {
  using Slice = SliceOf<P>;
  constexpr uint32_t step = 32 / P::lanes;
  const uint32_t lane = threadIdx.x % 32, own = lane / P::lanes;
  tweak = times_x(tweak, own);
  in += lane * sizeof(Slice), out += lane * sizeof(Slice);
  for (uint32_t done = 0; done < blocks; done += step * P::in_flight) {
    Slice masks[P::in_flight], slices[P::in_flight] = {};
#pragma unroll
    for (uint32_t k = 0, block = done; k < P::in_flight; ++k, block += step) {
      if (block + own < blocks) {
        if (aligned) slices[k] = *reinterpret_cast<const Slice*>(in + 16 * block);
        else slices[k] = load_bytes<sizeof(Slice)>(in + 16 * block);
      }
    }
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k, tweak = times_x(tweak, step)) {
      masks[k] = own_slice<P>(tweak);
      slices[k] = slices[k] ^ masks[k];
    }
    cipher.apply(slices);
#pragma unroll
    for (uint32_t k = 0, block = done; k < P::in_flight; ++k, block += step) {
      if (block + own < blocks) {
        if (aligned) *reinterpret_cast<Slice*>(out + 16 * block) = slices[k] ^ masks[k];
        else store_bytes(out + 16 * block, slices[k] ^ masks[k]);
      }
    }
  }
}

// A sector's last whole block, number `block`, and the `tail` bytes after it, by one thread.
template <class P>
__device__ __forceinline__ void xts_steal(const Cipher<P>& cipher, Block tweak, const uint8_t* in, uint8_t* out,
                                          uint32_t block, int tail) {
  in += 16 * block, out += 16 * block;
  for (; block >= 32; block -= 32) tweak = times_x(tweak, 32);
  Block s = load_bytes<16>(in);
#pragma unroll 1
  for (uint32_t pass = 0; pass < 2; ++pass) {
    const Block mask = times_x(tweak, block + (pass ^ P::inverse));  // Decryption takes the two tweaks in reverse.
    const Block result = cipher.alone(s ^ mask) ^ mask;
    if (pass == 0) s = load_bytes(in + 16, tail, result);
    store_bytes(pass == 0 ? out + 16 : out, result, pass == 0 ? tail : 16);
  }
}

// The last sector may be short, but has 16 bytes or more.
template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    xts_kernel(const GPU_GRID_CONSTANT Schedule schedule, const GPU_GRID_CONSTANT Schedule tweak_schedule,
               uint64_t first_sector, uint64_t sector_size, const uint8_t* in, uint8_t* out, uint64_t bytes) {
  if constexpr (P::inverse) tweak_rounds<P>().fill();  // The cipher's constructor has the barrier.
  const Cipher<P> cipher(schedule);
  const Portion<P, 32> sectors(uint32_t((bytes + sector_size - 1) / sector_size));
  const auto start = [=](uint32_t sector) { return uint64_t(sector) * uint32_t(sector_size); };
  const auto length = [=](uint32_t sector) {
    return uint32_t(bytes - start(sector) < sector_size ? bytes - start(sector) : sector_size);
  };
  const auto plain_blocks = [](uint32_t size) { return size / 16 - (size % 16 != 0); };
  for (uint32_t batch = sectors.first; batch < sectors.end; batch += 32) {
    const uint32_t own = batch + sectors.member;
    const Block own_tweak = sector_tweak(cipher, tweak_schedule, first_sector, own);
    if (own < sectors.end && length(own) % 16 != 0) {
      xts_steal(cipher, own_tweak, in + start(own), out + start(own), plain_blocks(length(own)), length(own) % 16);
    }
    for (uint32_t sector = batch; sector < batch + 32 && sector < sectors.end; ++sector) {
      Block tweak;
#pragma unroll
      for (int c = 0; c < 4; ++c) tweak.column[c] = __shfl_sync(~0u, own_tweak.column[c], sector - batch);
      xts_blocks(cipher, tweak, in + start(sector), out + start(sector), plain_blocks(length(sector)),
                 sector_size % 16 == 0);
    }
  }
}

}  // namespace aes
