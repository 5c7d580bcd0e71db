// C += A B, for square matrices whose size is a multiple of the tiles.
#pragma once

// A block computes BM x BN of C, in steps of BK, and each of its threads TM x TN.
template <int BM, int BN, int BK, int TM, int TN>
__global__ void __launch_bounds__(BM / TM * BN / TN) multiply(const float* a, const float* b, float* c, int n) {
  constexpr int ROWS = BM / TM, COLUMNS = BN / TN, THREADS = ROWS * COLUMNS;
  static_assert(THREADS >= 64 && THREADS <= 1024);
  static_assert(BM * BK % THREADS == 0 && BN * BK % THREADS == 0, "all threads load as many elements");
  __shared__ float a_tile[BK][BM + 1], b_tile[BK][BN];
  const int row = threadIdx.x / COLUMNS, column = threadIdx.x % COLUMNS;
  a += size_t(blockIdx.y) * BM * n;
  b += blockIdx.x * BN;
  c += size_t(blockIdx.y) * BM * n + blockIdx.x * BN;
  float sums[TM][TN] = {};
  for (int start = 0; start < n; start += BK) {
    for (int turn = 0; turn < BM * BK / THREADS; ++turn) {
      const int i = turn * THREADS + threadIdx.x;
      a_tile[i % BK][i / BK] = a[i / BK * n + start + i % BK];
    }
    for (int turn = 0; turn < BN * BK / THREADS; ++turn) {
      const int i = turn * THREADS + threadIdx.x;
      b_tile[i / BN][i % BN] = b[(start + i / BN) * n + i % BN];
    }
    __syncthreads();
    for (int k = 0; k < BK; ++k) {
      for (int i = 0; i < TM; ++i) {
        for (int j = 0; j < TN; ++j) sums[i][j] += a_tile[k][i * ROWS + row] * b_tile[k][j * COLUMNS + column];
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < TM; ++i) {
    for (int j = 0; j < TN; ++j) c[(i * ROWS + row) * n + j * COLUMNS + column] += sums[i][j];
  }
}
