// Estimates pi from an AES keystream. monte_carlo.py counts the same points on the CPU.
//
//   tuner export aes128-keystream -o .
//   nvcc -arch=native -I. monte_carlo.cu -o monte_carlo
//   ./monte_carlo SEED POINTS
#include <stdio.h>
#include <stdlib.h>

#include "aes128_keystream.cuh"

// 31 bits of each word are a coordinate. Integers keep the count exact on any processor.
struct Point {
  uint32_t x, y;
};

constexpr uint64_t kBatchPoints = 1 << 24;  // Even, since a counter block holds two.

__global__ void count_inside(const Point* points, uint64_t count, unsigned long long* inside) {
  unsigned long long own = 0;
  for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const uint64_t x = points[i].x >> 1, y = points[i].y >> 1;
    own += x * x + y * y < 1ull << 62;
  }
  atomicAdd(inside, own);
}

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(error));
  exit(1);
}

static void write_big_endian(uint64_t value, uint8_t (&bytes)[16]) {
  for (int i = 15; i >= 0; --i, value >>= 8) bytes[i] = uint8_t(value);
}

int main(int count, char** words) {
  const uint64_t total = count == 3 ? strtoull(words[2], nullptr, 10) : 0;
  if (total == 0) return fputs("usage: monte_carlo SEED POINTS\n", stderr), 2;
  uint8_t key[16], counter[16];
  write_big_endian(strtoull(words[1], nullptr, 10), key);

  Point* points;
  unsigned long long *device_inside, inside;
  check(cudaMalloc(&points, kBatchPoints * sizeof(Point)));
  check(cudaMalloc(&device_inside, sizeof inside));
  check(cudaMemsetAsync(device_inside, 0, sizeof inside, 0));
  for (uint64_t done = 0; done < total; done += kBatchPoints) {
    // The counter is the place in the stream, so batches may have any size, order or processor.
    uint64_t batch = total - done < kBatchPoints ? total - done : kBatchPoints;
    write_big_endian(done / 2, counter);
    check(tuned::aes128_keystream(key, counter, points, batch * sizeof(Point)));
    void* arguments[] = {&points, &batch, &device_inside};
    check(cudaLaunchKernel(count_inside, dim3(512), dim3(256), arguments, 0, 0));
  }
  check(cudaMemcpy(&inside, device_inside, sizeof inside, cudaMemcpyDeviceToHost));
  printf("%llu inside, pi is about %.6f\n", inside, 4.0 * double(inside) / double(total));
  return 0;
}
