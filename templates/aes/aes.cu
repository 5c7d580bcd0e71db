// The entry file: knobs arrive as macros and become the policy that the kernels take.
#include "ctr.cuh"
#include "ecb.cuh"

struct Policy {
  static constexpr int rounds = KNOB_key_bits / 32 + 6;
  static constexpr aes::Memory memory = aes::Memory::KNOB_memory;
  static constexpr int tables = KNOB_tables;
  static constexpr int replicas = KNOB_replicas;
  static constexpr aes::Addressing addressing = aes::Addressing::KNOB_addressing;
  static constexpr aes::Rotation rotation = aes::Rotation::KNOB_rotation;
  static constexpr aes::LastRound last_round = aes::LastRound::KNOB_last_round;
  static constexpr aes::KeyStore round_keys = aes::KeyStore::KNOB_round_keys;
  static constexpr aes::CounterCache counter_cache = aes::CounterCache::KNOB_counter_cache;
  static constexpr int in_flight = KNOB_in_flight;
  static constexpr int block_size = KNOB_block_size;
};
