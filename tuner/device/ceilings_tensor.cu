// Keeps the tensor cores busy with one type, which a macro such as TENSOR_BF16 names.
// Each row of A has a single 1, and B is all ones, so every product adds 1 to every accumulator.

using Word = unsigned;
using Wide = unsigned long long;

// DEPTH is the product's k. ONE is a word with one element, and ONES a word that is full of them.
#if defined(TENSOR_FP16)
#define DEPTH "k16"
#define TYPES "f32.f16.f16"
#define WGMMA_OPTIONS ", 1, 1, 0"
constexpr Word ONE = 0x3C00, ONES = 0x3C003C00;
#elif defined(TENSOR_BF16)
#define DEPTH "k16"
#define TYPES "f32.bf16.bf16"
#define WGMMA_OPTIONS ", 1, 1, 0"
constexpr Word ONE = 0x3F80, ONES = 0x3F803F80;
#elif defined(TENSOR_TF32)
#define DEPTH "k8"
#define TYPES "f32.tf32.tf32"
#define WGMMA_OPTIONS ", 1, 1"
constexpr Word ONE = 0x3F800000, ONES = ONE;
#elif defined(TENSOR_FP8)
#define DEPTH "k32"
#define TYPES "f32.e4m3.e4m3"
#define WGMMA_OPTIONS ", 1, 1"
constexpr Word ONE = 0x38, ONES = 0x38383838;
#elif defined(TENSOR_INT8)
#define DEPTH "k32"
#define TYPES "s32.s8.s8"
#define WGMMA_OPTIONS ""
constexpr Word ONE = 1, ONES = 0x01010101;
#endif

#ifdef TENSOR_INT8
using Sum = int;
#define SUM "s32"
#define FOUR(d, i) "+r"(d[i]), "+r"(d[i + 1]), "+r"(d[i + 2]), "+r"(d[i + 3])
#else
using Sum = float;
#define SUM "f32"
#define FOUR(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#endif
#define SIXTEEN(d, i) FOUR(d, i), FOUR(d, i + 4), FOUR(d, i + 8), FOUR(d, i + 12)
#define ALL(d) SIXTEEN(d, 0), SIXTEEN(d, 16), SIXTEEN(d, 32), SIXTEEN(d, 48)

constexpr int THREADS = 256;
constexpr int SUMS = 64;      // Of a thread. A warp has 16 rows of 128.
constexpr int PRODUCTS = 16;  // In one step.

#if __CUDA_ARCH__ == 900

// Hopper reaches its peak only with wgmma, which takes B from shared memory.
__device__ inline void multiply(Sum (&d)[SUMS], const Word (&a)[4], Word steps) {
  constexpr int WORDS = 128 * 32 / 4;  // 128 columns of 32 bytes.
  __shared__ alignas(128) Word b[WORDS];
  for (int first = 0; first < WORDS; first += THREADS) b[first + threadIdx.x] = ONES;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  // In units of 16 bytes. Core matrices are 128 bytes apart along k, and 256 along n.
  const Wide descriptor = (__cvta_generic_to_shared(b) & 0x3FFFF) / 16 | Wide(128 / 16) << 16 | Wide(256 / 16) << 32;
#pragma unroll 1
  for (Word step = 0; step < steps; ++step) {
    asm volatile("wgmma.fence.sync.aligned;" : ALL(d)::"memory");
#pragma unroll
    for (int product = 0; product < PRODUCTS; ++product) {
      asm volatile("wgmma.mma_async.sync.aligned.m64n128" DEPTH "." TYPES " {"
                   "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
                   "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
                   "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
                   "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
                   "}, {%64, %65, %66, %67}, %68, 1" WGMMA_OPTIONS ";"
                   : ALL(d)
                   : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor));
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" : ALL(d)::"memory");
  }
}

#else

__device__ inline void multiply(Sum (&d)[SUMS], const Word (&a)[4], Word steps) {
#pragma unroll 1
  for (Word step = 0; step < steps; ++step) {
#pragma unroll
    for (int product = 0; product < PRODUCTS; ++product) {
#pragma unroll
      for (int first = 0; first < SUMS; first += 4) {
        asm volatile("mma.sync.aligned.m16n8" DEPTH ".row.col." TYPES "." SUM
                     " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %8}, {%0, %1, %2, %3};"
                     : FOUR(d, first)
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(ONES));
      }
    }
  }
}

#endif

// The accumulators start apart, so that no two products are the same.
__global__ void __launch_bounds__(THREADS) multiply_matrices(Word steps, Wide* results) {
  Sum d[SUMS];
#pragma unroll
  for (int index = 0; index < SUMS; ++index) d[index] = index;
  // This is {own, own, 0, 0}. If ptxas could tell, it would build a copy of it for each product.
  const Word own = threadIdx.x % 4 == 0 ? ONE : 0;
  const Word a[4] = {own, __shfl_xor_sync(~0u, own, 4), own & __shfl_xor_sync(~0u, own, 1),
                     own & __shfl_xor_sync(~0u, own, 2)};
  multiply(d, a, steps);
  Sum sum = 0;
#pragma unroll
  for (int index = 0; index < SUMS; ++index) sum += d[index];
  results[blockIdx.x * THREADS + threadIdx.x] = Wide(sum);
}
