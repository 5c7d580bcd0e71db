// Tensor maps: the driver's encoder, and what stands in for the instructions that copy a box.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Unlike the driver's, it is not opaque. Axes are innermost first.
struct alignas(128) CUtensorMap_st {
  char* address;
  uint64_t byte_strides[5];
  uint32_t extents[5];
  uint16_t box[5];
  uint8_t element_strides[5];
  uint8_t rank, element_bytes, swizzle_bytes, fills_with_nan;
};
using CUtensorMap = CUtensorMap_st;

// It gives 1, which is CUDA_ERROR_INVALID_VALUE, for what the driver's documentation forbids.
extern "C" int cuTensorMapEncodeTiled(CUtensorMap* map, int data_type, uint32_t rank, void* address,
                                      const uint64_t* extents, const uint64_t* byte_strides, const uint32_t* box,
                                      const uint32_t* element_strides, int interleave, int swizzle, int l2_promotion,
                                      int oob_fill);

namespace emulator {

// As cp.async.bulk.tensor, but done when they return. `corner` is innermost first, and `shared` starts a swizzle's
// pattern.
void load_box(void* shared, const CUtensorMap* map, const int* corner);
void store_box(const CUtensorMap* map, const int* corner, const void* shared);

}  // namespace emulator
