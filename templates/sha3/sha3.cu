// The entry file: knobs arrive as macros and become the policy that the kernels take.
#include "batch.cuh"

struct Policy {
  static constexpr bool extendable = KNOB_shake;
  static constexpr uint32_t rate = 200 - KNOB_bits / 4;  // Bytes a block.
  static constexpr uint32_t digest_bytes = KNOB_bits / 8;
  static constexpr sha3::Method method = sha3::Method::KNOB_method;
  static constexpr sha3::Rotation rotation = sha3::Rotation::KNOB_rotation;
  static constexpr sha3::Staging staging = sha3::Staging::KNOB_staging;
  static constexpr bool takes_from_queue = KNOB_queue;
  static constexpr int unroll = int(sha3::Unroll::KNOB_unroll);
  static constexpr int load_bytes = KNOB_load_bytes;
  static constexpr bool fast = false;  // True on the path for messages of `fast_length`.
  static constexpr uint32_t fast_length =
      !KNOB_mixed && method == sha3::Method::thread && staging == sha3::Staging::direct ? KNOB_fast_length : 0;
  static constexpr int block_size = method == sha3::Method::block ? 32 : KNOB_block_size;
};
