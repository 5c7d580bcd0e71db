// RMSNorm of each row: out = x / sqrt(mean(x * x) + epsilon) * w, computed in float.
// A row is needed twice, so its threads hold it in registers. What does not fit there is read again.
#include "portable.cuh"

#include <cuda_bf16.h>

struct Policy {
  static constexpr int row_threads = KNOB_row_threads;
  static constexpr int block_rows = KNOB_block_rows;
  static constexpr int block_size = row_threads * block_rows;
  static constexpr int sm_threads = KNOB_sm_threads;
  static constexpr int held = KNOB_held;
};

constexpr float epsilon = 1e-6f;
using bfloat16 = __nv_bfloat16;

// One 16-byte load. It is kept as pairs, or the compiler would give each value a register.
struct alignas(16) Eight {
  uint32_t pairs[4];

  // A bfloat16 is the top half of a float.
  __device__ __forceinline__ float operator[](int i) const {
    return __uint_as_float(i % 2 ? pairs[i / 2] & 0xffff0000 : pairs[i / 2] << 16);
  }
};

// It unpacks in another way, or the compiler would keep all these floats for `scaled`.
__device__ __forceinline__ float sum_of_squares(const Eight x) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const float value = __uint_as_float(gpu::permute(x.pairs[i / 2], 0, i % 2 ? 0x3244 : 0x1044));
    sum += value * value;
  }
  return sum;
}

__device__ __forceinline__ Eight scaled(const Eight x, float scale, const Eight w) {
  bfloat16 values[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i] = x[i] * scale * w[i];
  Eight result;
  memcpy(&result, values, sizeof result);
  return result;
}

template <int lanes>
__device__ __forceinline__ float sum_across(float value) {
#pragma unroll
  for (int distance = lanes / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(0xffffffff, value, distance);
  return value;
}

// From each thread's part of the row's squares, the factor for the whole row.
template <class P>
__device__ __forceinline__ float row_scale(float squares, int columns) {
  constexpr int warps = P::row_threads / 32;
  squares = sum_across<32>(squares);
  if (warps > 1) {
    __shared__ float of_warp[P::block_rows][warps];
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.y][threadIdx.x / 32] = squares;
    __syncthreads();
    squares = sum_across<warps>(of_warp[threadIdx.y][threadIdx.x % warps]);
  }
  return rsqrtf(__fdividef(squares, columns) + epsilon);
}

template <class P>
__device__ __forceinline__ void normalize_by_eights(const Eight* x, const Eight* w, Eight* out, int columns) {
  const int thread = threadIdx.x % P::row_threads;  // This tells the compiler its range.
  const int loads = columns / 8, first_unheld = thread + P::held * P::row_threads;
  const auto for_each_held = [=](auto action) {
#pragma unroll
    for (int k = 0; k < P::held; ++k) {
      if (const int at = thread + k * P::row_threads; at < loads) action(k, at);
    }
  };

  Eight held[P::held];
  for_each_held([&](int k, int at) { held[k] = x[at]; });
  float squares = 0;
  for_each_held([&](int k, int) { squares += sum_of_squares(held[k]); });
#pragma unroll 1
  for (int at = first_unheld; at < loads; at += P::row_threads) squares += sum_of_squares(x[at]);

  const float scale = row_scale<P>(squares, columns);
  for_each_held([&](int k, int at) { out[at] = scaled(held[k], scale, w[at]); });
#pragma unroll 1
  for (int at = first_unheld; at < loads; at += P::row_threads) out[at] = scaled(x[at], scale, w[at]);
}

template <class P>
__device__ __forceinline__ void normalize_singly(const bfloat16* x, const bfloat16* w, bfloat16* out, int columns) {
  float squares = 0;
#pragma unroll 4
  for (int at = threadIdx.x; at < columns; at += P::row_threads) squares += float(x[at]) * float(x[at]);
  const float scale = row_scale<P>(squares, columns);
#pragma unroll 4
  for (int at = threadIdx.x; at < columns; at += P::row_threads) out[at] = float(x[at]) * scale * float(w[at]);
}

template <class P>
__global__ void __launch_bounds__(P::block_size, gpu::blocks_that_fit(P::block_size, P::sm_threads / P::block_size))
    rmsnorm_kernel(const bfloat16* __restrict__ x, const bfloat16* __restrict__ w, bfloat16* __restrict__ out, int rows,
                   int columns) {
  // Threads past the last row repeat it, since they must reach the barrier. They store the very same values.
  const uint32_t wanted = blockIdx.x * P::block_rows + threadIdx.y;
  const uint64_t start = uint64_t(wanted < uint32_t(rows) ? wanted : rows - 1) * columns;
  const auto by_eights = [&](int known_columns) {
    normalize_by_eights<P>((const Eight*)(x + start), (const Eight*)w, (Eight*)(out + start), known_columns);
  };
  constexpr int all_held = 8 * P::held * P::row_threads;
  const bool aligned = (uint64_t(x) | uint64_t(w) | uint64_t(out)) % 16 == 0;
  // Put this way, the last branch comes first in the machine code, which spares a short kernel a jump to uncached code.
  if (!aligned || columns != all_held) {
    if (aligned && columns % 8 == 0) {
      by_eights(columns);
    } else {
      normalize_singly<P>(x + start, w, out + start, columns);
    }
  } else {
    by_eights(all_held);  // A constant takes out every test of a bound.
  }
}
