// Written as Kernel Tuner's users write: standard headers, the knobs' own #defines, and C linkage.
#include <math.h>
#include <stdint.h>

#include "parts/taps.h"

#ifndef block_size_x
#define block_size_x 16
#endif
#define block_size_y 4
#define tile_size 1 /* Columns a thread. The comment
                       goes on. */

__constant__ float weights[TAPS];

// image[z][y][x] = scale * image[z][y][x] + the weighted sum of source[z][y][x .. x + TAPS).
extern "C" __global__ void blur(float* image, const float* source, float scale, int width, int height) {
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  const uint32_t row = blockIdx.z * height + y;
  for (int k = 0; k < tile_size; ++k) {
    const int x = (blockIdx.x * blockDim.x + threadIdx.x) * tile_size + k;
    if (x >= width || y >= height) return;
    float sum = 0;
    for (int tap = 0; tap < TAPS; ++tap) sum += weights[tap] * source[row * (width + TAPS - 1) + x + tap];
    image[row * width + x] = fmaf(scale, image[row * width + x], sum);
  }
}
