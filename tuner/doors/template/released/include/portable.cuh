// What differs between NVRTC, nvcc and a host compiler, all inline PTX included.
// This folder is on every template's include path.
#pragma once

#ifdef __CUDACC_RTC__  // NVRTC has no standard headers.
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long;
using int32_t = int;
using int64_t = long;
static_assert(sizeof(uint64_t) == 8, "long is expected to have 64 bits");
#else
#include <stddef.h>
#include <stdint.h>
#endif

// Lets a kernel take the address of a by-value parameter without copying it to local memory.
#if defined(__CUDACC__) && (!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700)
#define GPU_GRID_CONSTANT __grid_constant__
#else
#define GPU_GRID_CONSTANT
#endif

// The instructions below are PTX so that the compiler cannot swap one for another: a knob that
// chooses between them would then choose nothing.
namespace gpu {

// `blocks`, or as many as an SM of the target holds. ptxas warns of launch bounds that ask for more.
__host__ __device__ constexpr int blocks_that_fit(int threads, int blocks) {
#if __CUDA_ARCH__ == 750
  const int most = 1024 / threads;
#elif __CUDA_ARCH__ < 860 || __CUDA_ARCH__ / 100 == 9 || __CUDA_ARCH__ / 100 == 10
  const int most = 2048 / threads;
#else
  const int most = 1536 / threads;
#endif
  return blocks < most ? blocks : most;
}

// The block's dynamic shared memory, aligned to 16 bytes.
__device__ __forceinline__ uint8_t* dynamic_shared() {
#ifdef __CUDACC__
  extern __shared__ __align__(16) uint8_t gpu_dynamic_shared[];
  return gpu_dynamic_shared;
#else
  return emulator::dynamic_shared();
#endif
}

// Four of the eight bytes of (high:low). Each nibble of `selector`, 0 to 7, picks one.
__device__ __forceinline__ uint32_t permute(uint32_t low, uint32_t high, uint32_t selector) {
#ifdef __CUDA_ARCH__
  uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
#else
  return __byte_perm(low, high, selector);
#endif
}

// sum + the dot product of the bytes of a and b.
__device__ __forceinline__ uint32_t dot_bytes(uint32_t a, uint32_t b, uint32_t sum) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
  asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
#else
  for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 0xff) * (b >> shift & 0xff);
#endif
  return sum;
}

// Rotates left by 1 to 31 bits with two shifts.
__device__ __forceinline__ uint32_t rotate_by_shifts(uint32_t x, int bits) {
#ifdef __CUDA_ARCH__
  uint32_t high, low;
  asm("shl.b32 %0, %1, %2;" : "=r"(high) : "r"(x), "r"(bits));
  asm("shr.u32 %0, %1, %2;" : "=r"(low) : "r"(x), "r"(32 - bits));
  return high ^ low;  // With an OR, ptxas would fuse the three into a funnel shift.
#else
  return x << bits | x >> (32 - bits);
#endif
}

// Rotates left by 1 to 31 bits with one funnel shift.
__device__ __forceinline__ uint32_t rotate_by_funnel(uint32_t x, int bits) {
#ifdef __CUDA_ARCH__
  asm("shf.l.wrap.b32 %0, %0, %0, %1;" : "+r"(x) : "r"(bits));
  return x;
#else
  return x << bits | x >> (32 - bits);
#endif
}

}  // namespace gpu
