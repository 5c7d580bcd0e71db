// Adds one to each word, by paths that counting sees in full or in part.
#include <cstdint>

#if KNOB_path == 3
#define CLUSTER __cluster_dims__(2, 1, 1)
#else
#define CLUSTER
#endif

__global__ void CLUSTER unseen(const uint32_t* in, uint32_t* out) {
  __shared__ __align__(128) uint32_t tile[256];
  const uint32_t first = 256 * blockIdx.x, at = first + threadIdx.x;
  uint32_t word;
  // Each half of a warp loads under its own predicate.
  asm volatile("{.reg .pred p; setp.lt.u32 p, %2, 16; @ p ld.global.u32 %0, [ %1 ];\n@! p\nld.global.cg.u32 %0, [%1];}"
               : "=&r"(word)
               : "l"(__cvta_generic_to_global(in + at)), "r"(threadIdx.x % 32));
#if KNOB_path == 0
  out[at] = word + 1;
#elif KNOB_path == 1
  tile[threadIdx.x] = word + 1;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  const size_t to = __cvta_generic_to_global(out + first);
  const uint32_t from = __cvta_generic_to_shared(tile);
  asm volatile("{.reg .pred p; setp.eq.u32 p, %2, 0; @ p cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;}"
               :
               : "l"(to), "r"(from), "r"(threadIdx.x)
               : "memory");
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
#elif KNOB_path == 2
  if (gridDim.y > 1) asm volatile("prefetch.L2 [%0];" ::"l"(out));  // It never runs.
  out[at] = word + 1;
#else
  tile[threadIdx.x] = word + 1;
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  asm volatile("{.reg .b64 other; mapa.u64 other, %1, %2; ld.u32 %0, [other];}"
               : "=r"(word)
               : "l"(tile + threadIdx.x), "r"(~blockIdx.x & 1)
               : "memory");
  out[at ^ 256] = word;
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");  // A block's memory ends with it.
#endif
}
