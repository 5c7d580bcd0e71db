// Runs the tuner's own counting functions. The emulator has no PTX to put calls in, so a kernel marks what to count:
// SHARED(access, place), GLOBAL(access, place) and WORK(condition, instructions). A whole warp must reach each.
#pragma once

inline uint32_t __activemask() { return 0xffffffff; }

inline void __syncwarp(uint32_t) { __syncwarp(); }

#include "count.cu"

template <class T>
T& counted(decltype(tuner_count_shared) count, uint32_t row, T& place) {
  count(row, true, sizeof place, load, false, uint64_t(&place));
  return place;
}

#define SHARED(access, place) counted(tuner_count_shared, 3 * __LINE__, place)
#define GLOBAL(access, place) counted(tuner_count_global, 3 * __LINE__ + 1, place)
#define WORK(condition, instructions) (tuner_count_lanes(3 * __LINE__ + 2, condition), condition)
