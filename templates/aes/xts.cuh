// XTS (IEEE 1619), with ciphertext stealing. A warp takes 32 sectors at a time: each lane encrypts
// one sector's tweak, and then the warp goes through the sectors together.
#pragma once

#include "sectors.cuh"

namespace aes {

// Sectors of whole rows, as disks have them, by the whole warp. A thread's blocks come from as many sectors as it
// takes, so that 512-byte sectors fill the bit planes too. `rows` is a multiple of the blocks in flight.
template <class P>
__device__ __forceinline__ void xts_rows(const Cipher<P>& cipher, RowMasks<P> source, const uint8_t* in, uint8_t* out,
                                         uint32_t rows) {
  using Slice = SliceOf<P>;
  constexpr int n = P::in_flight;
  const Slice* from = reinterpret_cast<const Slice*>(in) + threadIdx.x % 32;
  Slice* to = reinterpret_cast<Slice*>(out) + threadIdx.x % 32;
  for (; rows != 0; rows -= n, from += 32 * n, to += 32 * n) {
    Slice slices[n], masks[n];
#pragma unroll
    for (int k = 0; k < n; ++k) slices[k] = from[32 * k];
    RowMasks<P> again = source;
    source.next(masks);
#pragma unroll
    for (int k = 0; k < n; ++k) slices[k] = slices[k] ^ masks[k];
    cipher.apply(slices);
    if constexpr (P::method == Method::bitsliced) again.next(masks);  // Its rounds need the masks' 32 registers.
#pragma unroll
    for (int k = 0; k < n; ++k) to[32 * k] = slices[k] ^ masks[k];
  }
}

// The first `blocks` blocks of a sector of any size, by the whole warp.
template <class P>
__device__ __forceinline__ void xts_blocks(const Cipher<P>& cipher, Block tweak, const uint8_t* in, uint8_t* out,
                                           uint32_t blocks, bool aligned) {
  using Slice = SliceOf<P>;
  constexpr uint32_t step = kRowBlocks<P>;
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t own = block_in_row<P>();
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

// Up to 32 sectors from `first` on, but for the blocks that stealing takes. Lane l knows the tweak of the l-th.
template <class P>
__device__ __forceinline__ void xts_batch(const Cipher<P>& cipher, const Sectors& sectors, const Block& own_tweak,
                                          uint32_t first, uint32_t count, const uint8_t* in, uint8_t* out) {
  uint32_t done = 0;
  if (sectors.are_whole_rows()) {
    const uint32_t sector_rows = uint32_t(sectors.size) / 16 / kRowBlocks<P>;
    done = count - (sectors.length(first + count - 1) < sectors.size);
    if (sector_rows % P::in_flight != 0) done -= done % P::in_flight;
    const uint64_t start = sectors.start(first);
    xts_rows(cipher, RowMasks<P>(own_tweak, sector_rows), in + start, out + start, done * sector_rows);
  }
  for (; done < count; ++done) {
    const uint64_t start = sectors.start(first + done);
    xts_blocks(cipher, from_lane(own_tweak, done), in + start, out + start, sectors.plain_blocks(first + done),
               sectors.are_aligned());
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
    xts_batch(cipher, sectors, own_tweak, batch, end - batch < 32 ? end - batch : 32, in, out);
  }
}

template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    xts_kernel(const GPU_GRID_CONSTANT Schedule schedule, const GPU_GRID_CONSTANT Schedule tweak_schedule,
               uint64_t first_sector, uint64_t sector_size, const uint8_t* in, uint8_t* out, uint64_t bytes) {
  if constexpr (P::inverse) tweak_rounds<P>().fill();  // The cipher's constructor has the barrier.
  const Ciphers<P> ciphers(schedule);
  const Sectors sectors = {sector_size, bytes};
  const auto work = [&](const auto& cipher, uint32_t first, uint32_t count) {
    xts_sectors(ciphers, cipher, tweak_schedule, first_sector, sectors, first, count, in, out);
  };
  ciphers.divide(sectors.count(), work, !sectors.are_whole_rows());  // Other sectors leave most bit planes empty.
}

}  // namespace aes
