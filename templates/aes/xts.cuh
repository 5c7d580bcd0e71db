// XTS (IEEE 1619), with ciphertext stealing. A warp takes 32 sectors at a time: each lane encrypts
// one sector's tweak, and then the warp goes through the sectors together.
#pragma once

#include "sectors.cuh"

namespace aes {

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

// `count` sectors from `first` on, by the warps that have `cipher`. Tweaks and stealing use the main one of `ciphers`.
template <class P, class Role>
__device__ __forceinline__ void xts_sectors(const Ciphers<P>& ciphers, const Cipher<Role>& cipher,
                                            const Schedule& tweak_schedule, uint64_t first_sector,
                                            const Sectors& sectors, uint32_t first, uint32_t count, const uint8_t* in,
                                            uint8_t* out) {
  const Portion<Role, 32> portion(count);
  const uint32_t end = first + portion.end;
  for (uint32_t batch = first + portion.first; batch < end; batch += 32) {
    const uint32_t own = batch + portion.member;
    const Block own_tweak = sector_tweak(ciphers, tweak_schedule, first_sector, own);
    if (own < end && sectors.length(own) % 16 != 0) {
      xts_steal(ciphers.main, own_tweak, in + sectors.start(own), out + sectors.start(own), sectors.plain_blocks(own),
                sectors.length(own) % 16);
    }
    if constexpr (Role::method == Method::bitsliced) {
      const SectorWalk walk(sectors, own_tweak, batch, batch + 32 < end ? batch + 32 : end);
      xts_sliced(cipher, walk, in, out, sectors.are_aligned());
    } else {
      for (uint32_t sector = batch; sector < batch + 32 && sector < end; ++sector) {
        const Block tweak = from_lane(own_tweak, sector - batch);
        xts_blocks(cipher, tweak, in + sectors.start(sector), out + sectors.start(sector), sectors.plain_blocks(sector),
                   sectors.are_aligned());
      }
    }
  }
}

template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    xts_kernel(const GPU_GRID_CONSTANT Schedule schedule, const GPU_GRID_CONSTANT Schedule tweak_schedule,
               uint64_t first_sector, uint64_t sector_size, const uint8_t* in, uint8_t* out, uint64_t bytes) {
  if constexpr (P::inverse) tweak_rounds<P>().fill();  // The cipher's constructor has the barrier.
  const Ciphers<P> ciphers(schedule);
  const Sectors sectors = {sector_size, bytes};
  if constexpr (kIsHybrid<P::method>) {
    ciphers.divide(sectors.count(), [&](const auto& cipher, uint32_t first, uint32_t count) {
      xts_sectors(ciphers, cipher, tweak_schedule, first_sector, sectors, first, count, in, out);
    });
  } else {
    xts_sectors(ciphers, ciphers.main, tweak_schedule, first_sector, sectors, 0, sectors.count(), in, out);
  }
}

}  // namespace aes
