// Reverses an array through memory that other blocks wrote, which takes a barrier across blocks.
#include <cooperative_groups.h>

namespace cg = cooperative_groups;

__global__ void across_the_grid(const int* x, int* between, int* y, int n) {
  const cg::grid_group grid = cg::this_grid();
  for (int i = grid.thread_rank(); i < n; i += grid.size()) between[i] = x[i];
  grid.sync();
  for (int i = grid.thread_rank(); i < n; i += grid.size()) y[i] = between[n - 1 - i];
}

// Each block takes its values from the shared memory of the next block in its cluster.
__global__ void across_a_cluster(const int* x, int* y, int n) {
#if __CUDA_ARCH__ >= 900
  __shared__ int tile[threads];
  const cg::cluster_group cluster = cg::this_cluster();
  const int rank = blockIdx.x % blocks, next = (rank + 1) % blocks, own = blockIdx.x * threads + threadIdx.x;
  const int theirs = own + (next - rank) * threads;
  tile[threadIdx.x] = own < n ? x[own] : 0;
  cluster.sync();
  const int value = cluster.map_shared_rank(tile, next)[threadIdx.x];
  cluster.sync();
  if (theirs < n) y[n - 1 - theirs] = value;
#endif
}
