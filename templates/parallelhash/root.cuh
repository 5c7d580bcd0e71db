// The root: cSHAKE of the leaves' digests. Its blocks go in order, so one warp shares the state to shorten each.
#pragma once

#include "layout.cuh"
#include "loaded.cuh"
#include "sha3/spread_state.cuh"

namespace parallelhash {

constexpr uint8_t kCshakeSuffix = 0x04;  // The domain's bits and the padding's first.

// Appends bytes. The whole warp calls each method, and each byte is written by one thread.
class Writer {
  uint8_t* const start_;
  uint64_t at_ = 0;

  __device__ void big_endian(uint64_t number) {
    const uint32_t count = digits(number);
    if (threadIdx.x < count) start_[at_ + threadIdx.x] = uint8_t(number >> 8 * (count - 1 - threadIdx.x));
    at_ += count;
  }

 public:
  __device__ explicit Writer(uint8_t* start) : start_(start) {}

  __device__ uint64_t at() const { return at_; }
  __device__ void skip_to(uint64_t at) { at_ = at; }
  __device__ void byte(uint8_t value) { big_endian(value); }

  __device__ void zeros_to(uint64_t end) {
    for (uint64_t i = at_ + threadIdx.x; i < end; i += 32) start_[i] = 0;
    at_ = end;
  }

  __device__ void left_encode(uint64_t number) {
    byte(uint8_t(digits(number)));
    big_endian(number);
  }

  __device__ void right_encode(uint64_t number) {
    big_endian(number);
    byte(uint8_t(digits(number)));
  }

  __device__ void encode_string(const uint8_t* string, uint64_t length) {
    left_encode(8 * length);
    for (uint64_t i = threadIdx.x; i < length; i += 32) start_[at_ + i] = string[i];
    at_ += length;
  }
};

// Writes all of layout.cuh's input but the digests, and returns its length.
template <class P>
__device__ __forceinline__ uint64_t frame(uint8_t* input, const Layout<P>& layout, const uint8_t* customization,
                                          uint64_t customization_length, uint64_t block_length,
                                          uint64_t digest_length) {
  Writer writer(input);
  writer.left_encode(P::rate);
  writer.encode_string(reinterpret_cast<const uint8_t*>("ParallelHash"), kNameBytes);
  writer.encode_string(customization, customization_length);
  writer.zeros_to(layout.block_length_at);
  writer.left_encode(block_length);
  writer.skip_to(layout.counts_at);
  writer.right_encode(layout.leaves);
  writer.right_encode(8 * digest_length);
  writer.byte(kCshakeSuffix);
  writer.zeros_to(layout.whole_blocks(writer.at()));
  __syncthreads();
  if (threadIdx.x == 0) input[writer.at() - 1] |= 0x80;  // The padding's last bit, which may share the suffix's byte.
  __syncthreads();
  return writer.at();
}

template <class State>
__device__ __forceinline__ void permute(State& state) {
#pragma unroll
  for (int round = 0; round < sha3::kRounds; ++round) state.round(round);
}

template <class P>
__global__ void __launch_bounds__(32)
    root_kernel(uint64_t bytes, const uint8_t* customization, uint64_t customization_length, uint64_t block_length,
                uint8_t* digest, uint64_t digest_length, uint64_t* root_input) {
  using Block = sha3::Chunk<OwnLaneLoaded<P>>;
  const Layout<P> layout(bytes, customization_length, block_length);
  const uint64_t length = frame(reinterpret_cast<uint8_t*>(root_input), layout, customization, customization_length,
                                block_length, digest_length);
  sha3::SpreadState<OwnLaneLoaded<P>> state;
  const uint64_t* from = root_input + threadIdx.x % Block::lanes;  // The state ignores the threads past the block.
  Block next = {*from};
  for (uint64_t blocks = length / P::rate; blocks != 0; --blocks) {
    state.absorb(next, true);
    if (blocks > 1) from += Block::lanes;
    next.value = *from;
    permute(state);
  }
  for (;; digest += P::rate, digest_length -= P::rate) {
    state.squeeze(digest, digest_length < P::rate ? uint32_t(digest_length) : P::rate);
    if (digest_length <= P::rate) break;
    permute(state);
  }
}

}  // namespace parallelhash
