// Multiplies random matrices of three sizes, and checks some of each product.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <vector>

#include "matmul.cuh"

void add_product(const float* a, const float* b, float* c, int n) {
  const int BM = 32;
  const int BN = 32;
  const int BK = 16;
  const int TM = 2;
  const int TN = 2;
  multiply<BM, BN, BK, TM, TN><<<dim3(n / BN, n / BM), BM / TM * BN / TN>>>(a, b, c, n);
}

float* on_the_gpu(const std::vector<float>& values) {
  float* copy;
  cudaMalloc(&copy, values.size() * sizeof(float));
  cudaMemcpy(copy, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice);
  return copy;
}

bool is_right(int n, int repeats) {
  std::vector<float> a(n * n), b(n * n), c(n * n);
  for (int i = 0; i < n * n; ++i) a[i] = drand48(), b[i] = drand48();
  float *gpu_a = on_the_gpu(a), *gpu_b = on_the_gpu(b), *gpu_c = on_the_gpu(c);
  for (int turn = 0; turn < repeats; ++turn) add_product(gpu_a, gpu_b, gpu_c, n);
  cudaMemcpy(c.data(), gpu_c, c.size() * sizeof(float), cudaMemcpyDeviceToHost);
  for (float* array : {gpu_a, gpu_b, gpu_c}) cudaFree(array);
  for (int i = 0; i < n; ++i) {
    double sum = 0;
    for (int k = 0; k < n; ++k) sum += a[i * n + k] * b[k * n + i];
    if (!(std::abs(c[i * n + i] / (repeats * sum) - 1) < 1e-4)) return false;
  }
  return true;
}

int main() {
  srand48(time(nullptr));
  for (int n : {2048, 512, 128}) {
    if (!is_right(n, 100)) return printf("wrong at %d\n", n), 1;
  }
  puts("right");
}
