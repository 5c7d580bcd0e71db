// Lets a host compiler build CUDA kernels. runtime.cpp runs their blocks, one at a time, on the CPU.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <utility>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();

namespace emulator {

using Function = void (*)();

struct Kernel {
  void (*call)(Function function, void** parameters);
  Function function;
  int parameter_count;
  int parameter_sizes[32];
};

extern uint8_t* shared_memory;

inline uint8_t* dynamic_shared() { return shared_memory; }

uint32_t shuffle(uint32_t value, unsigned source_lane);

// Emulated time passes only by the threads launched and by this, so a test decides who is fastest.
void spend(uint64_t nanoseconds);

// For a kernel that hangs, to leave the CPU to other tests.
void rest();

template <class T>
T parameter(const void* bytes) {
  T value;
  memcpy(static_cast<void*>(&value), bytes, sizeof value);
  return value;
}

template <class... Types, size_t... index>
void unpack(void (*function)(Types...), void** parameters, std::index_sequence<index...>) {
  function(parameter<Types>(parameters[index])...);
}

template <class... Types>
Kernel kernel_of(void (*function)(Types...)) {
  const auto call = [](Function erased, void** parameters) {
    unpack(reinterpret_cast<void (*)(Types...)>(erased), parameters, std::index_sequence_for<Types...>{});
  };
  return {call, reinterpret_cast<Function>(function), sizeof...(Types), {sizeof(Types)...}};
}

}  // namespace emulator

// Returns the emulated nanoseconds.
extern "C" uint64_t emulator_launch(const emulator::Kernel* kernel, const dim3* grid, const dim3* block,
                                    size_t shared_bytes, void** parameters);

inline uint32_t __shfl_sync(unsigned, uint32_t value, unsigned lane, unsigned width = 32) {
  return emulator::shuffle(value, threadIdx.x % 32 / width * width + lane % width);
}

inline float __shfl_xor_sync(unsigned, float value, unsigned distance) {
  uint32_t bits = emulator::shuffle(emulator::parameter<uint32_t>(&value), threadIdx.x % 32 ^ distance);
  return emulator::parameter<float>(&bits);
}

inline bool __any_sync(unsigned, bool holds) {
  for (unsigned distance = 1; distance < 32; distance *= 2) holds |= emulator::shuffle(holds, threadIdx.x % 32 ^ distance);
  return holds;
}

inline uint32_t __ballot_sync(uint32_t lanes, bool holds) {
  uint32_t found = uint32_t(holds) << threadIdx.x % 32;
  for (int distance = 1; distance < 32; distance *= 2) found |= __shfl_sync(lanes, found, threadIdx.x ^ distance);
  return found;
}

inline int __popc(uint32_t bits) { return __builtin_popcount(bits); }

inline float rsqrtf(float x) { return 1 / sqrtf(x); }

inline float __fdividef(float a, float b) { return a / b; }

inline float __uint_as_float(uint32_t bits) { return emulator::parameter<float>(&bits); }

inline void __threadfence() {}

template <class T>
T __ldcg(const T* address) {
  return *address;
}

inline void __syncwarp() { emulator::shuffle(0, 0); }

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t(high) << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) result |= uint32_t(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

// Threads take turns only at barriers and shuffles, so plain updates are atomic.
template <class T>
T atomicAdd(T* address, T value) {
  return std::exchange(*address, *address + value);
}

template <class T>
T atomicXor(T* address, T value) {
  return std::exchange(*address, *address ^ value);
}

template <class T>
T atomicMin(T* address, T value) {
  return std::exchange(*address, value < *address ? value : *address);
}

template <class T>
T atomicMax(T* address, T value) {
  return std::exchange(*address, value > *address ? value : *address);
}

struct alignas(8) float2 {
  float x, y;
};
struct float3 {
  float x, y, z;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(4) uchar4 {
  unsigned char x, y, z, w;
};
