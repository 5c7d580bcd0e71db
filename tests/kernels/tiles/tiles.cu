// y = 2 x + column, a tile at a time. The TMA unit brings each tile into shared memory, and takes it away again.
#include <cuda.h>
#include <stdint.h>

#ifdef __CUDACC__
__device__ inline uint32_t in_shared(const void* address) { return uint32_t(__cvta_generic_to_shared(address)); }

// For the whole block. With `folded`, the map has five axes, and its third counts tiles across.
template <bool folded>
__device__ void load_tile(void* tile, uint32_t bytes, const CUtensorMap* map, int row, int column, int tile_column) {
  __shared__ uint64_t arrived;
  const uint32_t barrier = in_shared(&arrived);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
    if (folded) {
      asm volatile(
          "cp.async.bulk.tensor.5d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
          " [%0], [%1, {%2, %3, %4, %2, %2}], [%5];" ::"r"(in_shared(tile)),
          "l"(map), "r"(0), "r"(row), "r"(tile_column), "r"(barrier)
          : "memory");
    } else {
      asm volatile(
          "cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
          " [%0], [%1, {%2, %3}], [%4];" ::"r"(in_shared(tile)),
          "l"(map), "r"(column), "r"(row), "r"(barrier)
          : "memory");
    }
  }
  for (uint32_t done = 0; !done;) {
    asm volatile("{\n.reg .pred p;\nmbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;\nselp.u32 %0, 1, 0, p;\n}"
                 : "=r"(done)
                 : "r"(barrier)
                 : "memory");
  }
}

__device__ inline void store_tile(const void* tile, const CUtensorMap* map, int row, int column) {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  if (threadIdx.x != 0) return;
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.tile.bulk_group [%0, {%1, %2}], [%3];" ::"l"(map),
               "r"(column), "r"(row), "r"(in_shared(tile))
               : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}
#else
template <bool folded>
__device__ void load_tile(void* tile, uint32_t, const CUtensorMap* map, int row, int column, int tile_column) {
  const int corner[5] = {folded ? 0 : column, row, tile_column, 0, 0};
  if (threadIdx.x == 0) ::emulator::load_box(tile, map, corner);
  __syncthreads();
}

__device__ inline void store_tile(const void* tile, const CUtensorMap* map, int row, int column) {
  __syncthreads();
  const int corner[2] = {column, row};
  if (threadIdx.x == 0) ::emulator::store_box(map, corner, tile);
}
#endif

template <bool folded>
__global__ void ramp(const __grid_constant__ CUtensorMap from, const CUtensorMap* to) {
  alignas(1024) __shared__ float tile[HEIGHT * WIDTH];
  const int row = blockIdx.y * HEIGHT;
  const int column = blockIdx.x * WIDTH;
  load_tile<folded>(tile, sizeof tile, &from, row, column, blockIdx.x);
  for (int i = threadIdx.x; i < HEIGHT * WIDTH; i += blockDim.x) {
    const int swizzled = SWIZZLED ? i ^ (i / 32 * 4 % WIDTH) : i;
    tile[swizzled] = 2 * tile[swizzled] + (column + i % WIDTH);
  }
  store_tile(tile, to, row, column);
}
