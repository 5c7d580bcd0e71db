// Knobs arrive as macros and become the policy that the kernels take. Each entry file ends with this one, which has
// no include guard: an exported header holds it once for each variant.
#include "policy.cuh"
#include "portable.cuh"

struct Policy {
  static constexpr int rounds = KNOB_key_bits / 32 + 6;
  static constexpr bool inverse = KNOB_decrypt;
  static constexpr aes::Method method = aes::Method::KNOB_method;
  static constexpr aes::Memory sbox = aes::Memory::KNOB_sbox;
  static constexpr aes::Memory memory = aes::Memory::KNOB_memory;
  static constexpr int tables = KNOB_tables;
  static constexpr int replicas = KNOB_replicas;
  static constexpr aes::Addressing addressing = aes::Addressing::KNOB_addressing;
  static constexpr aes::Rotation rotation = aes::Rotation::KNOB_rotation;
  static constexpr aes::LastRound last_round = aes::LastRound::KNOB_last_round;
  static constexpr aes::KeyStore round_keys = aes::KeyStore::KNOB_round_keys;
  // In decryption and XTS the host gives no planes of the round keys, so each block of threads makes its own.
  static constexpr aes::KeyStore key_planes =
      inverse || aes::Mode::KNOB_mode == aes::Mode::xts ? aes::KeyStore::shared : round_keys;
  static constexpr aes::CounterCache counter_cache = aes::CounterCache::KNOB_counter_cache;
  static constexpr aes::KeyCache key_cache = aes::KeyCache::KNOB_key_cache;
  static constexpr aes::Decide decide = aes::Decide::KNOB_decide;
  static constexpr bool long_rounds = method == aes::Method::bytewise || KNOB_blocks_per_thread == 32;
  static constexpr int unroll = int(long_rounds ? aes::Unroll::none : aes::Unroll::KNOB_unroll);
  static constexpr int slice_bytes = KNOB_slice_bytes;
  static constexpr int lanes = 16 / slice_bytes;  // Threads that share a block.
  static constexpr int in_flight = method == aes::Method::bitsliced ? KNOB_blocks_per_thread : KNOB_in_flight;
  static constexpr aes::Staging staging = aes::Staging::KNOB_staging;
  static constexpr int sliced_percent = KNOB_sliced_percent;
  static constexpr int block_size = aes::kIsHybrid<method> ? 32 * (KNOB_table_warps + 4) : KNOB_block_size;
  static constexpr int workers = block_size;  // The threads of a block that share one part of the data.
  static constexpr int min_blocks = gpu::blocks_that_fit(block_size, KNOB_min_blocks);
};
