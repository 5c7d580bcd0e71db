// Writes an output of each sort of type. With a flaw, one number of row 0 is wrong.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "structs.cuh"

enum Flaw { none, one_bfloat, one_lane, one_field, one_integer };

__global__ void typed(__nv_bfloat16* y, const __half* x, __nv_fp8_e4m3* small, float2* pairs, Cell* cells, bool* flags,
                      __nv_bfloat16 gain, Shift shift, int rows, short columns) {
  const int row = blockIdx.x * 32 + threadIdx.x;
  if (row >= rows) return;
  const auto is = [&](Flaw one) { return flaw == one && row == 0; };
  for (int column = 0; column < columns; ++column) {
    const float v = x[row * columns + column];
    y[column * rows + row] = is(one_bfloat) && column == columns - 1 ? 8.0f : v * float(gain);
    small[row * columns + column] = __nv_fp8_e4m3(v);
  }
  const float first = x[row * columns];
  pairs[row] = {first + shift.by.x, is(one_lane) ? 0.0f : first + shift.by.z};
  cells[row].tag = shift.steps[1] + is(one_integer);
  cells[row].first = is(one_field) ? 1.5 * first : first;
  cells[row].shift = shift;
  flags[row] = first > 1.5f;
}
