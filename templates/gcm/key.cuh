// What the host derives from a single message's key.
#pragma once

#include "aes/block.cuh"

namespace gcm {

struct Key {
  aes::SlicedSchedule schedule;
  aes::Block encrypted_zero;
};

}  // namespace gcm
