// Transposes a row-major float matrix through a tile in shared memory, so that reads and writes
// both coalesce. Reading the tile by column hits one bank 32 times unless its rows are padded.
#include "portable.cuh"

struct Policy {
  static constexpr int tile = KNOB_tile;
  static constexpr int padding = KNOB_padding;
  static constexpr int block_rows = KNOB_block_rows;
};

template <class P>
__global__ void __launch_bounds__(P::tile* P::block_rows)
    transpose_kernel(const float* in, float* out, uint64_t rows, uint64_t columns) {
  __shared__ float tile[P::tile][P::tile + P::padding];
  const uint64_t top = uint64_t(blockIdx.y) * P::tile, left = uint64_t(blockIdx.x) * P::tile;
  const uint32_t x = threadIdx.x;
#pragma unroll
  for (int step = 0; step < P::tile; step += P::block_rows) {
    const uint32_t y = step + threadIdx.y;
    if (top + y < rows && left + x < columns) tile[y][x] = in[(top + y) * columns + left + x];
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < P::tile; step += P::block_rows) {
    const uint32_t y = step + threadIdx.y;
    if (left + y < columns && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
  }
}
