// RMSNorm of each row: out = x / sqrt(mean(x * x) + epsilon) * w, computed in float.
// A row is needed twice, so its threads hold it in registers. What does not fit there is read again.
#include "overlap.cuh"
#include "portable.cuh"

#include <cuda_bf16.h>

enum class Weights { late, early };

struct Policy {
  static constexpr int row_threads = KNOB_row_threads;
  static constexpr int block_rows = KNOB_block_rows;
  static constexpr int block_size = row_threads * block_rows;
  static constexpr int sm_threads = KNOB_sm_threads;
  static constexpr int held = KNOB_held;
  static constexpr bool early_weights = Weights::KNOB_weights == Weights::early;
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

template <class P>
__device__ __forceinline__ uint32_t row_in_block() {
  return P::block_rows > 1 ? threadIdx.y : 0;
}

// From each thread's part of the row's squares, the factor for the whole row.
template <class P>
__device__ __forceinline__ float row_scale(float squares, int columns) {
  constexpr int warps = P::row_threads / 32;
  constexpr int wide = warps < 4 ? warps : 4;  // One load of four sums spares two shuffles.
  squares = sum_across<32>(squares);
  if (warps > 1) {
    struct alignas(4 * wide) Sums {
      float of_warp[wide];
    };
    __shared__ Sums sums[P::block_rows][warps / wide];
    const uint32_t warp = threadIdx.x / 32;
    if (threadIdx.x % 32 == 0) sums[row_in_block<P>()][warp / wide].of_warp[warp % wide] = squares;
    __syncthreads();
    const Sums mine = sums[row_in_block<P>()][threadIdx.x % (warps / wide)];
    squares = mine.of_warp[0];
#pragma unroll
    for (int i = 1; i < wide; ++i) squares += mine.of_warp[i];
    squares = sum_across<warps / wide>(squares);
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

  Eight held[P::held], weights[P::held];
  if (P::early_weights) {
    for_each_held([&](int k, int at) { weights[k] = w[at]; });
    __syncwarp();  // Or the compiler would put these loads off until the row has come.
  }
  for_each_held([&](int k, int at) { held[k] = x[at]; });
  float squares = 0;
  for_each_held([&](int k, int) { squares += sum_of_squares(held[k]); });
#pragma unroll 1
  for (int at = first_unheld; at < loads; at += P::row_threads) squares += sum_of_squares(x[at]);

  const float scale = row_scale<P>(squares, columns);
  for_each_held([&](int k, int at) { out[at] = scaled(held[k], scale, P::early_weights ? weights[k] : w[at]); });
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
    rmsnorm_kernel(const bfloat16* x, const bfloat16* w, bfloat16* out, int rows, int columns) {
  // Threads past the last row repeat it, since they must reach the barrier. They store the very same values.
  const uint32_t wanted = blockIdx.x * P::block_rows + row_in_block<P>();
  const uint32_t row = P::block_rows == 1 || wanted < uint32_t(rows) ? wanted : rows - 1;
  const uint64_t start = uint64_t(row) * uint32_t(columns);
  // Starting a launch takes about as long as a few short rows do, so that overlaps with the launches round it.
  gpu::wait_for_earlier_launch();
  gpu::let_next_launch_start();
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
