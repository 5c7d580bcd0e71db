// ParallelHash (NIST SP 800-185) cuts a message into leaves, hashes each with SHAKE, and hashes their digests with
// cSHAKE: the root. This is the entry file, where knobs arrive as macros and become the policy that the kernels take.
#include "leaves.cuh"
#include "root.cuh"

struct Policy {
  static constexpr int leaf_unroll = KNOB_leaf_unroll;
  static constexpr uint32_t leaf_digest_bytes = KNOB_bits / 4;

  // What the SHA-3 template's headers ask of a policy.
  static constexpr bool extendable = true;
  static constexpr uint32_t rate = 200 - KNOB_bits / 4;  // Bytes a block.
  static constexpr uint32_t digest_bytes = leaf_digest_bytes;
  static constexpr sha3::Method method = sha3::Method::KNOB_root;
  static constexpr sha3::Rotation rotation = sha3::Rotation::funnel;
  static constexpr sha3::Staging staging = sha3::Staging::direct;
  static constexpr int load_bytes = 8;
};
