// A tiled product of square matrices. With no padding, ptxas merges the loads along a row of `left`.
constexpr int tile = 32;

__global__ void __launch_bounds__(tile* tile) matmul(const float* a, const float* b, float* c, int n) {
  __shared__ float left[tile][tile + KNOB_padding], right[tile][tile + KNOB_padding];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * tile + y, column = blockIdx.x * tile + x;
  float sum = 0;
  for (int start = 0; start < n; start += tile) {
    left[y][x] = a[row * n + start + x];
    (KNOB_transposed ? right[x][y] : right[y][x]) = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < tile; ++k) sum += left[y][k] * (KNOB_transposed ? right[x][k] : right[k][x]);
    __syncthreads();
  }
  c[row * n + column] = sum;
}
