// A thread's part of GHASH, by Horner's rule. Its blocks lie a fixed number apart, and `step` is H to that power.
// In `sum`, the latest block is not yet multiplied by anything.
#pragma once

#include "polyval.cuh"

namespace gcm {

// The threads that have the same step, and the shared memory in which they may keep a table of its multiples.
struct TablePlace {
  uint32_t start, thread, threads;
};

// With several powers of the step, as many products share one reduction.
template <class P, int in_flight, Hash hash = P::hash>
class Horner {
  static constexpr int n = P::powers < in_flight ? P::powers : in_flight;

  Element powers_[n];  // From the first.

 public:
  Element sum = {};

  __device__ __forceinline__ Horner(const Element& step, TablePlace) {
    powers_[0] = step;
#pragma unroll
    for (int i = 1; i < n; ++i) powers_[i] = i % 2 ? square<P>(powers_[i / 2]) : multiply<P>(powers_[i - 1], step);
  }

  __device__ __forceinline__ void add(const Block (&blocks)[in_flight]) {
#pragma unroll
    for (int first = 0; first < in_flight; first += n) {
      ProductsOf<P> products;
#pragma unroll
      for (int i = 1; i < n; ++i) products.add(element_of(blocks[first + i - 1]), powers_[n - 1 - i]);
      products.add(sum, powers_[n - 1]);
      sum = reduce(products) ^ element_of(blocks[first + n - 1]);
    }
  }
};

// For a launch that leaves the hash to another.
template <class P, int in_flight>
class Horner<P, in_flight, Hash::none> {
 public:
  Element sum = {};

  __device__ Horner(const Element&, TablePlace) {}
  __device__ void add(const Block (&)[in_flight]) {}
};

template <class P>
constexpr uint32_t kHashTableBytes = P::hash != Hash::tables ? 0 : P::table_bits == 8 ? 65536 : 8192;

// The step times each value of each byte, or of each half of a byte. A row has one value at each of the 16 bytes, and
// each of the eight lanes that are served together reads the bytes in an order of its own, so their banks differ.
// The threads must meet at a barrier between making one and using it.
template <class P, int in_flight>
class Horner<P, in_flight, Hash::tables> {
  static constexpr uint32_t halves = 8 / P::table_bits, rows = kHashTableBytes<P> / 256;

  uint8_t* const table_;

  __device__ Element& entry(uint32_t offset) const { return *reinterpret_cast<Element*>(table_ + offset); }

  // Rows 16 * group and the next 15, which differ in four neighbouring bits of a byte.
  __device__ __forceinline__ void fill(const Element& step, uint32_t byte, uint32_t group) const {
    const uint64_t one = uint64_t(1) << byte % 8 * 8;
    Element bit = multiply<P>(step, byte < 8 ? Element{one, 0} : Element{0, one}), bits[8], start = {};
#pragma unroll
    for (int i = 0; i < 8; ++i, bit = times_x(bit)) bits[i] = bit;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (halves == 2 && group == 1) bits[i] = bits[4 + i];
      if (halves == 1 && group >> i & 1) start = start ^ bits[4 + i];
    }
#pragma unroll
    for (int row = 0; row < 16; ++row) {
      Element value = start;
#pragma unroll
      for (int i = 0; i < 4; ++i) value = row >> i & 1 ? value ^ bits[i] : value;
      entry((16 * group + row) * 256 + 16 * byte) = value;
    }
  }

  __device__ __forceinline__ Element plus_step_times(Element total, const Element& a) const {
    const uint32_t order = threadIdx.x % 8;
#pragma unroll
    for (uint32_t w = 0; w < 4; ++w) {
      const uint64_t eight = w < 2 ? a.low : a.high;
      const uint32_t selector = (w % 2 ? 0x7654 : 0x3210) ^ 0x1111 * order;
      const uint32_t word = gpu::permute(uint32_t(eight), uint32_t(eight >> 32), selector);
#pragma unroll
      for (uint32_t half = 0; half < halves; ++half) {
        const uint32_t values = halves == 1 ? word : word >> 4 * half & 0x0f0f0f0f;
#pragma unroll
        for (uint32_t i = 0; i < 4; ++i) {
          const uint32_t column = 16 * ((w % 2 * 4 + i) ^ order);
          total = total ^ entry(gpu::permute(values, column, 0x5504 | i << 4) + w / 2 * 128 + half * 4096);
        }
      }
    }
    return total;
  }

 public:
  Element sum = {};

  __device__ __forceinline__ Horner(const Element& step, TablePlace place)
      : table_(gpu::dynamic_shared() + place.start) {
#pragma unroll 1
    for (uint32_t i = place.thread; i < rows; i += place.threads) fill(step, i % 16, i / 16);
  }

  __device__ __forceinline__ void add(const Block (&blocks)[in_flight]) {
#pragma unroll
    for (int k = 0; k < in_flight; ++k) sum = plus_step_times(element_of(blocks[k]), sum);
  }
};

}  // namespace gcm
