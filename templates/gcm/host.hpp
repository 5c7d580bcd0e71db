// From the caller's arguments to the kernels' parameters. workload.py has the same functions.
#pragma once

#include "aes/host.hpp"
#include "key.cuh"

inline gcm::Key expand_gcm_key(const uint8_t* key, int key_bits) {
  gcm::Key expanded = {expand_sliced_key(key, key_bits), {}};
  aes::Block& state = expanded.encrypted_zero = expanded.schedule.keys[0];
  for (int round = 1, rounds = key_bits / 32 + 6; round <= rounds; ++round) {
    uint32_t shifted[4] = {};
    for (int i = 0; i < 16; ++i) shifted[i / 4] |= state.column[(i / 4 + i) % 4] & 0xffu << i % 4 * 8;
    for (int c = 0; c < 4; ++c) {
      const uint32_t column = substitute_word(shifted[c]);
      state.column[c] = (round < rounds ? aes::mix(column) : column) ^ expanded.schedule.keys[round].column[c];
    }
  }
  return expanded;
}

inline aes::Number read_nonce(const uint8_t* nonce) {
  uint8_t block[16] = {};
  for (int i = 0; i < 12; ++i) block[i] = nonce[i];
  return read_counter(block);
}
