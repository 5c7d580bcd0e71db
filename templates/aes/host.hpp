// From the caller's arguments to the kernels' parameters. workload.py has the same functions.
#pragma once

#include "block.cuh"
#include "field.cuh"

// The S-box, eight entries to a row.
struct SBoxRows {
  uint64_t at[32] = {};
  constexpr SBoxRows() {
    for (int x = 0; x < 256; ++x) at[x / 8] |= uint64_t(aes::kSBox<false>.at[x]) << x % 8 * 8;
  }
};

// Reads every row and masks all but one, so that no address depends on the key.
inline uint32_t substitute_word(uint32_t word) {
  static constexpr SBoxRows rows;
  uint32_t result = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const uint32_t x = word >> shift & 0xff, wanted = 1u << x / 8;
    uint64_t row = 0;
    for (int i = 0; i < 32; ++i) row |= rows.at[i] & (0 - uint64_t(wanted >> i & 1));
    result |= uint32_t(row >> x % 8 * 8 & 0xff) << shift;
  }
  return result;
}

inline aes::Schedule expand_key(const uint8_t* key, int key_bits, bool decrypt) {
  const int key_words = key_bits / 32, rounds = key_words + 6;
  uint32_t words[4 * (aes::kMaxRounds + 1)] = {};
  for (int i = 0; i < 4 * key_words; ++i) words[i / 4] |= uint32_t(key[i]) << 8 * (i % 4);
  for (int i = key_words; i < 4 * (rounds + 1); ++i) {
    uint32_t previous = words[i - 1];
    if (i % key_words == 0) previous = substitute_word(aes::rows_up(previous, 1)) ^ aes::round_constant(i / key_words);
    else if (key_words == 8 && i % 8 == 4) previous = substitute_word(previous);
    words[i] = words[i - key_words] ^ previous;
  }
  aes::Schedule schedule = {};
  for (int round = 0; round <= rounds; ++round) {
    const bool middle = round != 0 && round != rounds;
    for (int c = 0; c < 4; ++c) {
      uint32_t word = words[4 * (decrypt ? rounds - round : round) + c];
      if (decrypt && middle) word = aes::unmix(word);
      schedule.keys[round].column[c] = word;
      schedule.turned[round].column[c] = middle ? aes::rows_up(word, 2) : word;
    }
  }
  return schedule;
}

inline aes::SlicedSchedule expand_sliced_key(const uint8_t* key, int key_bits) {
  aes::SlicedSchedule schedule = {expand_key(key, key_bits, false), {}};
  for (int round = 1; round < key_bits / 32 + 6; ++round) {
    uint32_t rows[4] = {};  // Each row's four bytes, from which a plane takes one bit of each at once.
    for (int c = 0; c < 4; ++c) {
      const uint32_t folded = aes::fold(schedule.keys[round].column[c]);
      for (int r = 0; r < 4; ++r) rows[r] |= (folded >> 8 * r & 0xff) << 8 * c;
    }
    for (int r = 0; r < 4; ++r) {
      for (int bit = 0; bit < 8; ++bit) schedule.planes[round - 1][r][bit] = (rows[r] >> bit & 0x01010101) * 0xff;
    }
  }
  return schedule;
}

// An XTS key is the data key and then the tweak key.
inline aes::Schedule expand_tweak_key(const uint8_t* key, int key_bits) {
  return expand_key(key + key_bits / 8, key_bits, false);
}

// It reads all the bytes, wherever they differ.
inline bool equal_halves(const uint8_t* key, size_t size) {
  volatile uint8_t difference = 0;
  for (size_t i = 0; i < size / 2; ++i) difference = difference | (key[i] ^ key[size / 2 + i]);
  return difference == 0;
}

inline aes::Number read_key(const uint8_t* bytes, int bits) {
  aes::Number number = {};
  for (int i = 0; i < bits / 8; ++i) number.limb[i / 8] |= uint64_t(bytes[bits / 8 - 1 - i]) << 8 * (i % 8);
  return number;
}

inline aes::Number read_counter(const uint8_t* bytes) { return read_key(bytes, 128); }

inline aes::Block read_block(const uint8_t* bytes) {
  aes::Block block = {};
  for (int i = 0; i < 16; ++i) block.column[i / 4] |= uint32_t(bytes[i]) << 8 * (i % 4);
  return block;
}
