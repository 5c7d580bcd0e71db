// The choices that GCM adds to the cipher's. knobs.toml describes each.
#pragma once

#include "aes/policy.cuh"

namespace gcm {

enum class Hash { clmad, tables, integer, none };
enum class Pass { fused, second };

}  // namespace gcm
