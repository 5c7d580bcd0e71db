// Scrambles each word. Every knob's first value is sound, and its second adds one fault without changing the answer.
#include "portable.cuh"

#ifndef SHARED  // The emulator runs no PTX, so these tell it what to count.
#define SHARED(access, place) place
#define GLOBAL(access, place) place
#define WORK(condition, instructions) condition
#endif

constexpr int threads = 256, held_words = 44;

__device__ __forceinline__ uint32_t scrambled(uint32_t x) {
  uint32_t held[held_words];
#pragma unroll
  for (int i = 0; i < held_words; ++i) held[i] = x + i;
#pragma unroll 1
  for (int round = 0; round < 3; ++round) {
#pragma unroll
    for (int i = 0; i < held_words; ++i) held[i] = held[i] * held[(i + 7) % held_words] + round + 1;
  }
#pragma unroll
  for (int i = 0; i < held_words; ++i) x ^= held[i];
  return x;
}

__global__ void __launch_bounds__(threads, gpu::blocks_that_fit(threads, KNOB_blocks))
    faults(const uint32_t* in, uint32_t* out, uint32_t n) {
  __shared__ uint32_t slots[threads * KNOB_bank_stride];
  volatile uint32_t* const mine = slots + threadIdx.x * KNOB_bank_stride;
  const uint32_t within = threadIdx.x * KNOB_word_stride % threads + threadIdx.x * KNOB_word_stride / threads;
#pragma unroll 1
  for (uint32_t at = blockIdx.x * threads + within; at < n; at += gridDim.x * threads) {
    *mine = GLOBAL(load, in[at]);
    uint32_t x = SHARED(load, *mine);
#pragma unroll 1
    for (int turn = 0; turn < KNOB_turns; ++turn) {
      if (WORK(threadIdx.x % KNOB_turns == turn, 300)) x = scrambled(x);
    }
    GLOBAL(store, out[at]) = x;
  }
}
