// The entry file: knobs arrive as macros and become the policy that the kernel takes.
#include "chain.cuh"

// What the AES template's headers ask of a policy.
struct Policy {
  static constexpr int rounds = KNOB_key_bits / 32 + 6;
  static constexpr bool inverse = KNOB_decrypt;
  static constexpr aes::Method method = aes::Method::KNOB_method;
  static constexpr aes::Memory sbox = aes::Memory::KNOB_sbox;
  static constexpr aes::Memory memory = aes::Memory::shared;
  static constexpr int tables = 1, replicas = 32;
  static constexpr aes::Addressing addressing = aes::Addressing::dp4a;
  static constexpr aes::Rotation rotation = aes::Rotation::byte_perm;
  static constexpr aes::LastRound last_round = aes::LastRound::ttable;
  static constexpr aes::KeyStore round_keys = aes::KeyStore::parameters;
  static constexpr int unroll = int(method == aes::Method::bytewise ? aes::Unroll::none : aes::Unroll::full);
  static constexpr int slice_bytes = KNOB_slice_bytes;
  static constexpr int lanes = 16 / slice_bytes;  // Threads that share the block.
  static constexpr int block_size = 256;          // As in template.toml.
};
