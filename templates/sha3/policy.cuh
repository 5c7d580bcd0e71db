// The choices a variant makes. template.toml describes each.
#pragma once

namespace sha3 {

enum class Method { thread, warp, block };
enum class Rotation { funnel, shifts, interleave };
enum class Staging { direct, shared };
enum class Unroll { none = 1, pairs = 2, half = 11, full = 22 };  // Of the 22 middle rounds.

}  // namespace sha3
