// y = A x, for a matrix in compressed sparse rows. Each row gets `lanes` threads.
__global__ void spmv(const int* starts, const int* indices, const float* values, const float* x, float* y, int rows) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, row = thread / lanes;
  float sum = 0;
  if (row < rows) {
    for (int at = starts[row] + thread % lanes; at < starts[row + 1]; at += lanes) sum += values[at] * x[indices[at]];
  }
  for (int distance = lanes / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(0xffffffff, sum, distance);
  if (row < rows && thread % lanes == 0) y[row] = sum;
}
