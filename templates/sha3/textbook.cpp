// FIPS 202 step by step, on 64-bit lanes and with no tuning: a CPU baseline.
#include <stddef.h>
#include <stdint.h>

namespace {

using State = uint64_t[5][5];

uint64_t rotate(uint64_t lane, int bits) { return lane << bits % 64 | lane >> (64 - bits % 64) % 64; }

void theta(State& a) {
  uint64_t parity[5];
  for (int x = 0; x < 5; ++x) parity[x] = a[x][0] ^ a[x][1] ^ a[x][2] ^ a[x][3] ^ a[x][4];
  for (int x = 0; x < 5; ++x) {
    const uint64_t effect = parity[(x + 4) % 5] ^ rotate(parity[(x + 1) % 5], 1);
    for (int y = 0; y < 5; ++y) a[x][y] ^= effect;
  }
}

struct Constants {
  int offset[5][5] = {};
  uint64_t round[24] = {};

  Constants() {
    for (int t = 0, x = 1, y = 0; t < 24; ++t) {
      offset[x][y] = (t + 1) * (t + 2) / 2 % 64;
      const int next = (2 * x + 3 * y) % 5;
      x = y, y = next;
    }
    for (unsigned t = 0, shifter = 1; t < 24 * 7; ++t, shifter = shifter << 1 ^ (shifter >> 7) * 0x171) {
      round[t / 7] |= uint64_t(shifter & 1) << ((1 << t % 7) - 1);
    }
  }
} const constants;

void rho_pi_chi(State& a) {
  State b;
  for (int x = 0; x < 5; ++x) {
    for (int y = 0; y < 5; ++y) b[y][(2 * x + 3 * y) % 5] = rotate(a[x][y], constants.offset[x][y]);
  }
  for (int x = 0; x < 5; ++x) {
    for (int y = 0; y < 5; ++y) a[x][y] = b[x][y] ^ (~b[(x + 1) % 5][y] & b[(x + 2) % 5][y]);
  }
}

void permute(State& a) {
  for (uint64_t constant : constants.round) {
    theta(a);
    rho_pi_chi(a);
    a[0][0] ^= constant;
  }
}

uint64_t& lane_of(State& a, size_t byte) { return a[byte / 8 % 5][byte / 40]; }

void add_byte(State& a, size_t at, uint64_t value) { lane_of(a, at) ^= value << at % 8 * 8; }

}  // namespace

extern "C" void hash_all(const uint8_t* messages, const uint64_t* offsets, uint8_t* digests, size_t count, size_t rate,
                         size_t suffix, size_t digest_length) {
  for (size_t message = 0; message < count; ++message) {
    State a = {};
    size_t at = 0;
    for (uint64_t i = offsets[message]; i < offsets[message + 1]; ++i) {
      add_byte(a, at++, messages[i]);
      if (at == rate) permute(a), at = 0;
    }
    add_byte(a, at, suffix);
    add_byte(a, rate - 1, 0x80);
    at = rate;
    for (size_t i = 0; i < digest_length; ++i, ++at) {
      if (at == rate) permute(a), at = 0;
      *digests++ = uint8_t(lane_of(a, at) >> at % 8 * 8);
    }
  }
}
