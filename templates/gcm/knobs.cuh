// Knobs arrive as macros and become the policy that the kernels take. Each entry file ends with this one, which has
// no include guard: an exported header holds it once for each variant.
#include "policy.cuh"
#include "portable.cuh"

struct Policy {
  static constexpr bool decrypts = KNOB_decrypt;
  static constexpr gcm::Hash hash = gcm::Hash::KNOB_hash;
  static constexpr int table_bits = KNOB_table_bits;
  static constexpr int powers = KNOB_powers;
  static constexpr gcm::Pass hash_pass = gcm::Pass::KNOB_hash_pass;
  static constexpr bool prefetch = KNOB_prefetch;
  static constexpr int message_lanes = KNOB_lanes;
  static constexpr aes::KeyStore message_keys = aes::KeyStore::KNOB_round_keys;

  // What the AES template's headers ask of a policy. Choices that never win for CTR are fixed.
  static constexpr int rounds = KNOB_key_bits / 32 + 6;
  static constexpr bool inverse = false;
  static constexpr aes::Method method = aes::Method::KNOB_method;
  static constexpr bool sliced = method == aes::Method::bitsliced;
  static constexpr aes::Memory sbox = sliced ? aes::Memory::circuit : aes::Memory::KNOB_sbox;
  static constexpr aes::Memory memory = aes::Memory::shared;
  static constexpr int tables = KNOB_tables;
  static constexpr int replicas = 32;
  static constexpr aes::Addressing addressing = aes::Addressing::KNOB_addressing;
  static constexpr aes::Rotation rotation = aes::Rotation::byte_perm;
  static constexpr aes::LastRound last_round = aes::LastRound::ttable;
  static constexpr aes::KeyStore round_keys = aes::KeyStore::parameters, key_planes = round_keys;
  static constexpr aes::CounterCache counter_cache = sliced ? aes::CounterCache::planes
                                                     : method == aes::Method::bytewise
                                                         ? aes::CounterCache::off
                                                         : aes::CounterCache::KNOB_counter_cache;
  static constexpr int unroll =
      int(sliced || method == aes::Method::bytewise ? aes::Unroll::KNOB_unroll : aes::Unroll::full);
  static constexpr int slice_bytes = 16, lanes = 1;
  static constexpr int in_flight = sliced ? 8 : KNOB_in_flight;
  static constexpr aes::Staging staging = aes::Staging::direct;
  static constexpr int sliced_percent = KNOB_sliced_percent;
  static constexpr int block_size = aes::kIsHybrid<method> ? 32 * (KNOB_table_warps + 4) : KNOB_block_size;
  static constexpr int workers = block_size;
  static constexpr int min_blocks = gpu::blocks_that_fit(block_size, KNOB_min_blocks);
};
