// The functions that an instrumented kernel calls. TUNER_ROWS and TUNER_COPIES size the table of counts.
#include "rules.cuh"

#ifdef __CUDACC__
#define CALLED_FROM_PTX extern "C" __device__ __noinline__ __attribute__((used))
#else
#define CALLED_FROM_PTX inline
#endif

struct Counts {
  u64 requests, lanes, actual, ideal;
};

// Blocks add to different copies of a row, or all would queue at one address.
extern "C" {
__device__ Counts tuner_counts[TUNER_ROWS][TUNER_COPIES];
}

__device__ inline Warp this_warp(bool on, bool one_lane = false) {
  const u32 lanes = __activemask(), active = __ballot_sync(lanes, on);
  const u32 thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  return {lanes, one_lane ? active & -active : active, thread % 32};
}

// Not atomicAdd, for which ptxas has a function yield. Lanes that wait for the others after a branch would then go on
// alone, as they do not in the kernel itself.
__device__ inline void increase(u64& count, u64 amount) {
#ifdef __CUDACC__
  asm volatile("red.global.add.u64 [%0], %1;" ::"l"(__cvta_generic_to_global(&count)), "l"(amount));
#else
  atomicAdd(&count, amount);
#endif
}

__device__ inline void add(u32 row, const Warp warp, Cost cost) {
  if (warp.on() && !warp.before(warp.active)) {
    Counts& counts = tuner_counts[row][(blockIdx.x + blockIdx.y) % TUNER_COPIES];
    increase(counts.requests, 1);
    increase(counts.lanes, __popc(warp.active));
    if (cost.actual) increase(counts.actual, cost.actual), increase(counts.ideal, cost.ideal);
  }
  __syncwarp(warp.lanes);
}

CALLED_FROM_PTX void tuner_count_lanes(u32 row, u32 on) { add(row, this_warp(on), {}); }

CALLED_FROM_PTX void tuner_count_shared(u32 row, u32 on, u32 width, u32 rule, u32 one_lane, u64 address) {
  const Warp warp = this_warp(on, one_lane);
  if (warp.active) add(row, warp, shared_cost(warp, u32(address), width, Rule(rule)));
}

CALLED_FROM_PTX void tuner_count_global(u32 row, u32 on, u32 width, u32 rule, u32 one_lane, u64 address) {
  const Warp warp = this_warp(on, one_lane);
  if (warp.active) add(row, warp, global_cost(warp, address, width));
}
