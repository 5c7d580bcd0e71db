// A piece at any address, read and written in aligned runs of 16 bytes. Lanes hand the ends of their blocks to their
// neighbours, so a block costs one load and one store in place of seven each. No access leaves the piece.
#pragma once

#include "bytes.cuh"

namespace gcm {

// The 16 bytes from `start` on, 0 to 15, of two blocks side by side.
__device__ __forceinline__ Block bytes_from(uint32_t start, const Block& first, const Block& second) {
  uint32_t words[8];
#pragma unroll
  for (int w = 0; w < 8; ++w) words[w] = w < 4 ? first.column[w] : second.column[w - 4];
#pragma unroll
  for (int w = 0; w < 6; ++w) words[w] = start & 8 ? words[w + 2] : words[w];
#pragma unroll
  for (int w = 0; w < 5; ++w) words[w] = start & 4 ? words[w + 1] : words[w];
  Block block;
#pragma unroll
  for (int w = 0; w < 4; ++w) block.column[w] = gpu::permute(words[w], words[w + 1], 0x3210 + 0x1111 * (start % 4));
  return block;
}

// The first 1 to 15 bytes of a block, and then zeros.
__device__ __forceinline__ Block first_bytes(uint32_t count, const Block& block) {
  return bytes_from(16 - count, bytes_from(count, Block{}, block), Block{});
}

// Gives each of a message's lanes what the lane before it has. The first lane gets what the last had a step earlier.
template <int lanes>
struct Relay {
  Block earlier = {};  // Only the last lane's counts.

  // The whole warp must call it together.
  __device__ __forceinline__ Block before(const Block& own) {
    const bool is_last = threadIdx.x % lanes == lanes - 1;
    Block passed;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      passed.column[c] = is_last ? earlier.column[c] : own.column[c];
      if constexpr (lanes > 1) passed.column[c] = __shfl_sync(~0u, passed.column[c], threadIdx.x + lanes - 1, lanes);
    }
    earlier = own;
    return passed;
  }
};

// Whether `count` bytes from `at` on are among the first `bytes`.
__device__ __forceinline__ bool is_inside(int at, int count, uint32_t bytes) {
  return at >= 0 && at + count <= int(bytes);
}

// The aligned run at `data + at`, in words and bytes, with zeros for whatever is not among the first `bytes`.
__device__ __forceinline__ Block load_edge(const uint8_t* data, int at, uint32_t bytes) {
  Block run = {};
  if (at <= -16) return run;
#pragma unroll
  for (int c = 0; c < 4; ++c, at += 4) {
    if (is_inside(at, 4, bytes)) {
      run.column[c] = *reinterpret_cast<const uint32_t*>(data + at);
      continue;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) run.column[c] |= is_inside(at + i, 1, bytes) ? uint32_t(data[at + i]) << 8 * i : 0;
  }
  return run;
}

__device__ __forceinline__ void store_run(uint8_t* data, int at, uint32_t bytes, const Block& run) {
  if (is_inside(at, 16, bytes)) {
    *reinterpret_cast<Block*>(data + at) = run;
    return;
  }
  if (at <= -16) return;
#pragma unroll
  for (int c = 0; c < 4; ++c, at += 4) {
    if (is_inside(at, 4, bytes)) {
      *reinterpret_cast<uint32_t*>(data + at) = run.column[c];
      continue;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (is_inside(at + i, 1, bytes)) data[at + i] = uint8_t(run.column[c] >> 8 * i);
    }
  }
}

// A message's lanes take neighbouring blocks at each step, and the next ones at the next. Blocks before the piece's
// first are zeros, and are not written.
template <int lanes>
class Realigner {
  const uint8_t* const in_;
  uint8_t* const out_;
  const uint32_t bytes_;
  Relay<lanes> runs_, blocks_;

  // Where two runs start: that with an input block's first byte, and that with the last byte before an output block.
  __device__ int in_run(int block) const { return 16 * block - int(past_boundary(in_, 16)); }
  __device__ int out_run(int block) const { return 16 * block - 16 + int(out_lead()); }

  // The output's bytes before its first boundary.
  __device__ uint32_t out_lead() const { return -past_boundary(out_, 16) % 16; }

 public:
  // `start` is the first lane's block at the first step.
  __device__ __forceinline__ Realigner(const uint8_t* in, uint8_t* out, uint32_t bytes, int start)
      : in_(in), out_(out), bytes_(bytes) {
    runs_.earlier = load_edge(in, in_run(start), bytes);
  }

  // The run with the block's end, if it is all inside the piece. The cipher can run while this load is under way.
  __device__ __forceinline__ Block start_load(int block) const {
    const int at = in_run(block + 1);
    return is_inside(at, 16, bytes_) ? *reinterpret_cast<const Block*>(in_ + at) : Block{};
  }

  // The whole warp must call these three together.
  __device__ __forceinline__ Block finish_load(int block, Block loaded) {
    // Coming after the cipher, this branch also keeps the compiler from waiting for the load before it.
    if (const int at = in_run(block + 1); !is_inside(at, 16, bytes_)) loaded = load_edge(in_, at, bytes_);
    return bytes_from(past_boundary(in_, 16), runs_.before(loaded), loaded);
  }

  __device__ __forceinline__ void store(int block, const Block& result) {
    store_run(out_, out_run(block), bytes_, bytes_from(out_lead(), blocks_.before(result), result));
  }

  // Writes what is left of the last of so many blocks.
  __device__ __forceinline__ void finish(int blocks) { store(blocks + threadIdx.x % lanes, Block{}); }
};

}  // namespace gcm
