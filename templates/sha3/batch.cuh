// The kernels: where each message of a batch lies, and who hashes it.
#pragma once

#include "queue.cuh"

namespace sha3 {

struct EqualBatch {
  const uint8_t* messages;
  uint64_t length, count;

  __device__ bool aligned_to(uint32_t bytes) const { return (low_bits(messages) | uint32_t(length)) % bytes == 0; }
  __device__ Message operator[](uint64_t i) const { return {messages + i * length, length}; }
};

struct MixedBatch {
  const uint8_t* messages;
  uint64_t bytes;
  const uint64_t* offsets;
  uint64_t count;

  __device__ bool aligned_to(uint32_t) const { return false; }

  // The host cannot see the offsets to check them, so bad ones are kept within the buffer here.
  // `erase_if_bad_kernel` then erases what came of them.
  __device__ Message operator[](uint64_t i) const {
    const uint64_t end = offsets[i + 1] < bytes ? offsets[i + 1] : bytes, start = offsets[i] < end ? offsets[i] : end;
    return {messages + start, end - start};
  }
};

template <class P, class Batch>
__device__ __forceinline__ void hash_each(const Batch& batch, uint8_t* outputs, uint64_t output_length) {
  constexpr uint32_t teams = P::block_size / State<P>::threads;
  const bool aligned = P::fast || batch.aligned_to(P::load_bytes);
  // Staging needs whole warps. A thread past the end goes through the last message, and writes nothing.
  const uint32_t ahead = P::staging == Staging::shared ? threadIdx.x % 32 : 0;
  for (uint64_t i = uint64_t(blockIdx.x) * teams + threadIdx.x / State<P>::threads; i - ahead < batch.count;
       i += uint64_t(gridDim.x) * teams) {
    Sponge<P> sponge;
    sponge.absorb(batch[i < batch.count ? i : batch.count - 1], aligned);
    if (i < batch.count) sponge.squeeze(outputs + i * output_length, output_length);
  }
}

template <class P>
struct Fast : P {
  static constexpr bool fast = true;
};

template <class P>
__device__ __forceinline__ void hash_equal(const EqualBatch& batch, uint8_t* outputs, uint64_t output_length) {
  if constexpr (P::fast_length != 0) {
    if (batch.length == P::fast_length && batch.aligned_to(P::load_bytes)) {
      return hash_each<Fast<P>>(EqualBatch{batch.messages, P::fast_length, batch.count}, outputs, output_length);
    }
  }
  hash_each<P>(batch, outputs, output_length);
}

template <class P>
__device__ __forceinline__ void hash_mixed(const MixedBatch& batch, uint8_t* outputs, uint64_t output_length) {
  if constexpr (P::takes_from_queue) hash_from_queue<P>(batch, outputs, output_length);
  else hash_each<P>(batch, outputs, output_length);
}

template <class P>
__global__ void __launch_bounds__(P::block_size)
    sha3_kernel(const uint8_t* messages, uint64_t length, uint64_t count, uint8_t* digests) {
  hash_equal<P>({messages, length, count}, digests, P::digest_bytes);
}

template <class P>
__global__ void __launch_bounds__(P::block_size)
    shake_kernel(const uint8_t* messages, uint64_t length, uint64_t count, uint8_t* digests, uint64_t digest_length) {
  hash_equal<P>({messages, length, count}, digests, digest_length);
}

template <class P>
__global__ void __launch_bounds__(P::block_size)
    sha3_mixed_kernel(const uint8_t* messages, uint64_t bytes, const uint64_t* offsets, uint64_t count,
                      uint8_t* digests) {
  hash_mixed<P>({messages, bytes, offsets, count}, digests, P::digest_bytes);
}

template <class P>
__global__ void __launch_bounds__(P::block_size)
    shake_mixed_kernel(const uint8_t* messages, uint64_t bytes, const uint64_t* offsets, uint64_t count,
                       uint8_t* digests, uint64_t digest_length) {
  hash_mixed<P>({messages, bytes, offsets, count}, digests, digest_length);
}

// One bad offset puts all the others in doubt, so every digest becomes zeros. Each block looks at a share of the
// offsets, and one that finds a fault erases all by itself, since it cannot tell the other blocks.
template <class P>
__global__ void __launch_bounds__(1024)
    erase_if_bad_kernel(uint64_t bytes, const uint64_t* offsets, uint64_t count, uint8_t* digests, uint64_t size) {
  __shared__ uint32_t faults;
  if (threadIdx.x == 0) faults = 0;
  __syncthreads();
  bool bad = false;
#pragma unroll 4
  for (uint64_t i = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += uint64_t(gridDim.x) * blockDim.x) {
    bad |= (offsets[i] > offsets[i + 1]) | (offsets[i + 1] > bytes);
  }
  if (bad) atomicAdd(&faults, 1u);
  __syncthreads();
  if (faults == 0) return;
  for (uint64_t at = threadIdx.x; at < size; at += blockDim.x) digests[at] = 0;
}

}  // namespace sha3
