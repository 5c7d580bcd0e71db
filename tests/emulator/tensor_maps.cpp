#include <string.h>

#include "cuda.h"

namespace {

constexpr int kInvalidValue = 1;
constexpr int kDataTypes = 13, kFirstFloat = 6;
constexpr uint8_t kElementBytes[kDataTypes] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

// Calls `visit` with each element's offset in shared memory, and its address, which is null outside the tensor.
template <class Visit>
void for_each_element(const CUtensorMap& map, const int* corner, Visit visit) {
  size_t counts[5], total = 1;
  for (int axis = 0; axis < map.rank; ++axis) {
    counts[axis] = (map.box[axis] + map.element_strides[axis] - 1) / map.element_strides[axis];
    total *= counts[axis];
  }
  // A swizzled row takes the swizzle's whole width.
  const size_t row_bytes = map.swizzle_bytes ? map.swizzle_bytes : counts[0] * map.element_bytes;
  for (size_t index = 0; index < total; ++index) {
    char* address = map.address;
    size_t rest = index;
    for (int axis = 0; axis < map.rank && address != nullptr; rest /= counts[axis++]) {
      const int64_t at = corner[axis] + int64_t(rest % counts[axis]) * map.element_strides[axis];
      address = 0 <= at && at < map.extents[axis] ? address + at * map.byte_strides[axis] : nullptr;
    }
    size_t offset = index / counts[0] * row_bytes + index % counts[0] * map.element_bytes;
    if (map.swizzle_bytes) offset ^= offset / 128 * 16 % map.swizzle_bytes;
    visit(offset, address);
  }
}

}  // namespace

int cuTensorMapEncodeTiled(CUtensorMap* map, int data_type, uint32_t rank, void* address, const uint64_t* extents,
                           const uint64_t* byte_strides, const uint32_t* box, const uint32_t* element_strides,
                           int interleave, int swizzle, int l2_promotion, int oob_fill) {
  if (uintptr_t(map) % 64 || address == nullptr || uintptr_t(address) % 16) return kInvalidValue;
  if (!extents || !byte_strides || !box || !element_strides || rank < 1 || rank > 5) return kInvalidValue;
  if (unsigned(data_type) >= kDataTypes || interleave || unsigned(swizzle) > 3 || unsigned(l2_promotion) > 3) return kInvalidValue;
  if (unsigned(oob_fill) > 1 || (oob_fill && data_type < kFirstFloat)) return kInvalidValue;
  CUtensorMap made;
  memset(&made, 0, sizeof made);
  made.address = static_cast<char*>(address);
  made.rank = rank;
  made.element_bytes = kElementBytes[data_type];
  made.swizzle_bytes = swizzle ? 16 << swizzle : 0;
  made.fills_with_nan = oob_fill;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    if (extents[axis] < 1 || extents[axis] > 1ull << 31 || box[axis] < 1 || box[axis] > 256) return kInvalidValue;
    if (element_strides[axis] < 1 || element_strides[axis] > 8) return kInvalidValue;
    if (axis && (byte_strides[axis - 1] % 16 || byte_strides[axis - 1] >> 40)) return kInvalidValue;
    made.extents[axis] = extents[axis];
    made.box[axis] = box[axis];
    made.element_strides[axis] = axis ? element_strides[axis] : 1;
    made.byte_strides[axis] = axis ? byte_strides[axis - 1] : made.element_bytes;
  }
  const uint32_t row_bytes = box[0] * made.element_bytes;
  if (row_bytes % 16 || (swizzle && row_bytes > made.swizzle_bytes)) return kInvalidValue;
  memcpy(static_cast<void*>(map), &made, sizeof made);
  return 0;
}

void emulator::load_box(void* shared, const CUtensorMap* map, const int* corner) {
  for_each_element(*map, corner, [&](size_t offset, const char* address) {
    char* const to = static_cast<char*>(shared) + offset;
    if (address != nullptr) memcpy(to, address, map->element_bytes);
    else memset(to, map->fills_with_nan ? 0xff : 0, map->element_bytes);
  });
}

void emulator::store_box(const CUtensorMap* map, const int* corner, const void* shared) {
  for_each_element(*map, corner, [&](size_t offset, char* address) {
    if (address != nullptr) memcpy(address, static_cast<const char*>(shared) + offset, map->element_bytes);
  });
}
