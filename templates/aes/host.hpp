// From the caller's arguments to the kernels' parameters. workload.py has the same functions.
#pragma once

#include "block.cuh"
#include "field.cuh"

inline uint32_t substitute_word(uint32_t word) {
  uint32_t result = 0;
  for (int shift = 0; shift < 32; shift += 8) result |= uint32_t(aes::kSBox.at[word >> shift & 0xff]) << shift;
  return result;
}

inline aes::Schedule expand_key(const uint8_t* key, int key_bits) {
  aes::Schedule schedule = {};
  const auto word = [&](int i) -> uint32_t& { return schedule.keys[i / 4].column[i % 4]; };
  const int key_words = key_bits / 32;
  for (int i = 0; i < 4 * key_words; ++i) word(i / 4) |= uint32_t(key[i]) << 8 * (i % 4);
  uint32_t round_constant = 1;
  for (int i = key_words; i < 4 * (key_words + 7); ++i) {
    uint32_t previous = word(i - 1);
    if (i % key_words == 0) {
      previous = substitute_word(previous >> 8 | previous << 24) ^ round_constant;
      round_constant = aes::times_two(round_constant);
    } else if (key_words == 8 && i % 8 == 4) {
      previous = substitute_word(previous);
    }
    word(i) = word(i - key_words) ^ previous;
  }
  for (int i = 0; i < 4 * (aes::kMaxRounds + 1); ++i) {
    schedule.turned[i / 4].column[i % 4] = word(i) << 16 | word(i) >> 16;
  }
  return schedule;
}

inline aes::Counter read_counter(const uint8_t* bytes) {
  aes::Counter counter = {};
  for (int i = 0; i < 8; ++i) {
    counter.high = counter.high << 8 | bytes[i];
    counter.low = counter.low << 8 | bytes[8 + i];
  }
  return counter;
}
