// As much of the CUDA runtime as an exported header or the example uses, over the emulator.
#pragma once

#include <malloc.h>
#include <stdlib.h>

#include "cuda_streams.h"
#include "device.hpp"

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaFuncAttributeNonPortableClusterSizeAllowed };
enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrMaxSharedMemoryPerBlockOptin,
  cudaDevAttrL2CacheSize,
};
enum cudaMemcpyKind { cudaMemcpyDeviceToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToDevice };

struct cudaDeviceProp {
  const char* name;
};

// A test sets the first four, and reads the others. Other attributes, by cudaDeviceAttr, need another device.
extern "C" {
__attribute__((weak)) int emulated_device = 0;
__attribute__((weak)) int shared_bytes_allowed = 48 << 10;
__attribute__((weak)) int emulated_attributes[5] = {9, 0, 2, 227 << 10, 4096};
__attribute__((weak)) int emulated_ptx_version = 90;
__attribute__((weak)) int last_shared_bytes = -1;
__attribute__((weak)) int blocks_from_the_pool = 0;
__attribute__((weak)) int questions_answered = 0;
}

inline emulator::Kernel kernels_met[64];
inline int count_of_kernels_met;

inline cudaError_t cudaGetDevice(int* device) { return *device = emulated_device, cudaSuccess; }

inline const char* cudaGetErrorString(cudaError_t) { return "an emulated CUDA error"; }

template <class T>
cudaError_t cudaMalloc(T** pointer, size_t size) {
  return *pointer = static_cast<T*>(memalign(256, size)), cudaSuccess;
}

// As a real pool does, it gives out the block that it last got back, so like calls have like addresses.
inline thread_local void* last_freed = nullptr;

inline cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t) {
  const bool reuses = last_freed != nullptr && malloc_usable_size(last_freed) >= size;
  *pointer = reuses ? std::exchange(last_freed, nullptr) : aligned_alloc(256, size);
  return memset(*pointer, 0xee, size), ++blocks_from_the_pool, cudaSuccess;
}

inline cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  if (stream != nullptr) return cudaSuccess;  // Its work has not run yet, so the block is left to it.
  return free(std::exchange(last_freed, pointer)), --blocks_from_the_pool, cudaSuccess;
}

inline cudaError_t cudaFree(void* pointer) { return free(pointer), cudaSuccess; }

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* gpu, int) { return gpu->name = "Emulator", cudaSuccess; }

inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) {
  return *milliseconds = 1, cudaSuccess;
}

inline cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) {
  return memcpy(to, from, size), cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
  if (stream == nullptr) return memcpy(to, from, size), cudaSuccess;
  return (kind == cudaMemcpyDeviceToDevice ? emulator::issue_device_copy : emulator::issue_copy)(to, from, size, stream);
}

template <class T>
cudaError_t cudaMemcpyToSymbolAsync(T& to, const void* from, size_t size, size_t, cudaMemcpyKind kind,
                                    cudaStream_t stream) {
  return size > sizeof to ? cudaErrorInvalidValue : cudaMemcpyAsync(&to, from, size, kind, stream);
}

template <class T>
cudaError_t cudaMemcpyFromSymbolAsync(void* to, const T& from, size_t size, size_t, cudaMemcpyKind kind,
                                      cudaStream_t stream) {
  return size > sizeof from ? cudaErrorInvalidValue : cudaMemcpyAsync(to, &from, size, kind, stream);
}

inline cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }

inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t size, cudaStream_t stream) {
  if (stream == nullptr) return memset(to, byte, size), cudaSuccess;
  return emulator::issue_fill(to, byte, size, stream);
}

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  return ++questions_answered, *value = emulated_attributes[attribute], cudaSuccess;
}

struct cudaFuncAttributes {
  size_t sharedSizeBytes;
  int ptxVersion;
};

template <class Function>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Function* function) {
  kernels_met[count_of_kernels_met++ % 64] = emulator::kernel_of(function);
  return ++questions_answered, *attributes = {0, emulated_ptx_version}, cudaSuccess;
}

template <class Function>
cudaError_t cudaFuncSetAttribute(Function*, cudaFuncAttribute, int bytes) {
  if (bytes > emulated_attributes[cudaDevAttrMaxSharedMemoryPerBlockOptin]) return cudaErrorInvalidValue;
  return shared_bytes_allowed = bytes, cudaSuccess;
}

template <class Function>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function*, int, size_t) {
  return ++questions_answered, *blocks = 1, cudaSuccess;
}

template <class Function>
cudaError_t cudaLaunchKernel(Function* function, dim3 grid, dim3 block, void** parameters, size_t shared,
                             cudaStream_t stream) {
  if (int(shared) > shared_bytes_allowed) return cudaErrorInvalidValue;
  const emulator::Kernel kernel = emulator::kernel_of(function);
  last_shared_bytes = int(shared);
  if (stream == nullptr) return emulator_launch(&kernel, &grid, &block, shared, parameters), cudaSuccess;
  return emulator::issue_launch(kernel, grid, block, parameters, shared, stream);
}

enum cudaLaunchAttributeID {
  cudaLaunchAttributeCooperative,
  cudaLaunchAttributeClusterDimension,
  cudaLaunchAttributeProgrammaticStreamSerialization,
};

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    int cooperative, programmaticStreamSerializationAllowed;
    dim3 clusterDim;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

// It is not told the function's type, so it looks among those whose attributes were asked for.
inline cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function, void** parameters) {
  for (const emulator::Kernel& kernel : kernels_met) {
    if (function != reinterpret_cast<const void*>(kernel.function)) continue;
    emulator_launch(&kernel, &config->gridDim, &config->blockDim, config->dynamicSmemBytes, parameters);
    return cudaSuccess;
  }
  return cudaErrorInvalidValue;
}
