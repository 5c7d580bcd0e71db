// Where the T-tables live, and how a look-up finds its word.
#pragma once

#include "block.cuh"
#include "field.cuh"
#include "policy.cuh"

namespace aes {

// Rotates a column by 1 to 3 rows, which turns table r into table r + rows.
template <Rotation method>
__device__ __forceinline__ uint32_t rotate(uint32_t x, int rows) {
  if constexpr (method == Rotation::shifts) return gpu::rotate_by_shifts(x, 8 * rows);
  else if constexpr (method == Rotation::funnel) return gpu::rotate_by_funnel(x, 8 * rows);
  else return gpu::permute(x, x, 0x32103210 >> (16 - 4 * rows) & 0xffff);
}

// Tables read where the compiler put them, in constant or global memory.
template <Memory memory, bool inverse>
struct StaticTables {
  static constexpr int bytes = 0;

  __device__ void fill() const {}

  __device__ uint32_t word(int table, uint32_t column, int row) const {
    if constexpr (memory == Memory::constant) return constant_ttables<inverse>.at[table][byte_of(column, row)];
    else return global_ttables<inverse>.at[table][byte_of(column, row)];
  }
};

// Tables in shared memory. An entry's replicas lie side by side and lane l reads replica
// l % replicas, so with 32 of them each lane has a bank to itself.
template <class P>
class SharedTables {
  static constexpr int entry_bytes = 4 * P::replicas;
  // A permute can place the index only at a byte boundary, so its entries are 256 bytes apart.
  // Two tables interleave to fill the gaps.
  static constexpr int stride = P::addressing == Addressing::prmt ? 256 : entry_bytes;
  static constexpr int interleaved = stride / entry_bytes;

  __device__ static constexpr int start(int table) {
    return table / interleaved * 256 * stride + table % interleaved * entry_bytes;
  }

  __device__ uint32_t offset(uint32_t column, int row) const {
    if constexpr (P::addressing == Addressing::prmt) return gpu::permute(column, replica_, 0x5504 | row << 4);
    else if constexpr (P::addressing == Addressing::dp4a) return gpu::dot_bytes(column, stride << 8 * row, replica_);
    else return byte_of(column, row) * stride | replica_;
  }

  const uint32_t replica_ = threadIdx.x % P::replicas * 4;

 public:
  static constexpr int bytes = (P::tables + interleaved - 1) / interleaved * 256 * stride;

  __device__ void fill() const {
    constexpr int width = P::replicas >= 4 ? 16 : 4;  // Bytes a store.
    constexpr int stores = entry_bytes / width;
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < P::tables * 256 * stores; i += P::block_size) {
      const uint32_t table = i / stores / 256, x = i / stores % 256;
      const uint32_t value = global_ttables<P::inverse>.at[table][x];
      uint8_t* place = gpu::dynamic_shared() + start(table) + x * stride + i % stores * width;
      if constexpr (width == 16) *reinterpret_cast<Block*>(place) = {{value, value, value, value}};
      else *reinterpret_cast<uint32_t*>(place) = value;
    }
  }

  // The entry of `table` for the byte in `row` of `column`.
  __device__ uint32_t word(int table, uint32_t column, int row) const {
    return *reinterpret_cast<const uint32_t*>(gpu::dynamic_shared() + start(table) + offset(column, row));
  }
};

template <class P, Memory memory = P::memory>
struct Tables : StaticTables<memory, P::inverse> {};

template <class P>
struct Tables<P, Memory::shared> : SharedTables<P> {};

// What the byte in `row` of `column` adds to the next round, from a store of `count` tables.
template <int count, Rotation method, class Store>
__device__ __forceinline__ uint32_t term(const Store& store, uint32_t column, int row) {
  const uint32_t word = store.word(row % count, column, row);
  return row < count ? word : rotate<method>(word, row - row % count);
}

}  // namespace aes
