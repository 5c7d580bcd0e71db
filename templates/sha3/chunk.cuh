// A block's worth of a message or of an output, at any address, as 64-bit lanes.
#pragma once

#include "logic.cuh"

namespace sha3 {

template <int bytes>
struct alignas(bytes) Words {
  uint32_t at[bytes / 4];
};

__device__ __forceinline__ uint32_t low_bits(const void* address) { return uint32_t(uint64_t(address)); }

template <class P>
struct Chunk {
  static constexpr uint32_t lanes = P::rate / 8;
  static constexpr uint32_t plenty = P::rate + 4;
  static constexpr uint64_t suffix = P::extendable ? 0x1f : 0x06;  // The domain's bits and the padding's first.
  using Lanes = uint64_t[lanes];

  const uint8_t* data;
  uint32_t size;  // What is left of the message, or `plenty` if that is less.

  __device__ bool is_last() const { return size < P::rate; }

  // Lane i of the message, its suffix, and then zeros.
  __device__ __forceinline__ uint64_t lane(uint32_t i) const {
    if (8 * i > size) return 0;
    const uint32_t count = size - 8 * i < 8 ? size - 8 * i : 8;
    if (count == 8 && low_bits(data) % 8 == 0) return reinterpret_cast<const uint64_t*>(data)[i];
    uint64_t value = suffix;
#pragma unroll 1
    for (uint32_t k = count; k != 0; --k) value = value << 8 | data[8 * i + k - 1];
    return value;
  }

  // All the lanes. `aligned` says that the message starts at a multiple of P::load_bytes.
  __device__ __forceinline__ void read(bool aligned, Lanes& to) const {
    if (size == plenty) {  // Apart, so that the compiler drops every bounds check here.
      aligned ? read_aligned(lanes, to) : read_shifted(lanes, to);
      return;
    }
    const uint32_t whole = aligned ? size / 8 : size < 4 ? 0 : (size - 4) / 8;
    const uint64_t first = lane(whole), second = aligned ? 0 : lane(whole + 1);
    aligned ? read_aligned(whole, to) : read_shifted(whole, to);
#pragma unroll
    for (uint32_t i = 0; i < lanes; ++i) to[i] = i == whole ? first : i == whole + 1 ? second : to[i];
  }

 private:
  template <int bytes>
  __device__ __forceinline__ void load(uint32_t i, Lanes& to) const {
    const auto* from = reinterpret_cast<const Words<bytes>*>(data + 8 * i);
    if constexpr (bytes == 4) {
      to[i] = uint64_t(from[1].at[0]) << 32 | from[0].at[0];
    } else {
      const Words<bytes> words = *from;
#pragma unroll
      for (int k = 0; k < bytes / 8; ++k) to[i + k] = uint64_t(words.at[2 * k + 1]) << 32 | words.at[2 * k];
    }
  }

  // Lanes `first` and up, two to a load.
  template <uint32_t first>
  __device__ __forceinline__ void load_pairs(uint32_t whole, Lanes& to) const {
    if (first == 1 && whole != 0) load<8>(0, to);
#pragma unroll
    for (uint32_t i = first; i < lanes; i += 2) {
      if (i + 1 < lanes && i + 1 < whole) load<16>(i, to);
      else if (i < whole) load<8>(i, to);
    }
  }

  __device__ __forceinline__ void read_aligned(uint32_t whole, Lanes& to) const {
#pragma unroll
    for (uint32_t i = 0; i < lanes; ++i) to[i] = 0;
    if constexpr (P::load_bytes == 16) {
      // With an odd number of lanes, every other block starts halfway through 16 bytes.
      constexpr bool one_block = P::fast && P::fast_length < P::rate;
      if (!one_block && lanes % 2 == 1 && low_bits(data) % 16 != 0) load_pairs<1>(whole, to);
      else load_pairs<0>(whole, to);
    } else {
#pragma unroll
      for (uint32_t i = 0; i < lanes; ++i) {
        if (i < whole) load<P::load_bytes>(i, to);
      }
    }
  }

  // From the aligned words around the lanes. The message must go on for four bytes after them.
  __device__ __forceinline__ void read_shifted(uint32_t whole, Lanes& to) const {
    const uint32_t skew = low_bits(data) % 4, selector = 0x3210 + 0x1111 * skew;
    const uint32_t* words = reinterpret_cast<const uint32_t*>(data - skew);
    uint32_t before = whole != 0 ? words[0] : 0;
#pragma unroll
    for (uint32_t i = 0; i < lanes; ++i) {
      const uint32_t middle = i < whole ? words[2 * i + 1] : 0, after = i < whole ? words[2 * i + 2] : 0;
      const uint32_t low = gpu::permute(before, middle, selector), high = gpu::permute(middle, after, selector);
      to[i] = i < whole ? uint64_t(high) << 32 | low : 0;
      before = after;
    }
  }
};

template <int bytes, int n>
__device__ __forceinline__ void store_by(uint8_t* to, uint32_t size, const uint64_t (&lanes)[n]) {
#pragma unroll
  for (uint32_t at = 0; at + bytes <= 8 * n; at += bytes) {
    if (at >= size) break;
    if constexpr (bytes == 1) {
      to[at] = uint8_t(lanes[at / 8] >> at % 8 * 8);
    } else {
      Words<bytes> words;
#pragma unroll
      for (int k = 0; k < bytes / 4; ++k) words.at[k] = uint32_t(lanes[at / 8 + k / 2] >> (at / 4 + k) % 2 * 32);
      *reinterpret_cast<Words<bytes>*>(to + at) = words;
    }
  }
}

// The first `size` bytes of `lanes`, by the widest stores that fit.
template <int n>
__device__ __forceinline__ void store(uint8_t* to, uint32_t size, const uint64_t (&lanes)[n]) {
  const uint32_t odd = low_bits(to) | size;
  if (odd % 16 == 0) store_by<16>(to, size, lanes);
  else if (odd % 8 == 0) store_by<8>(to, size, lanes);
  else if (odd % 4 == 0) store_by<4>(to, size, lanes);
  else store_by<1>(to, size, lanes);
}

}  // namespace sha3
