// n blocks as eight bit planes, and the linear steps of a round on them.
#pragma once

#include "block.cuh"
#include "logic.cuh"

namespace aes {

// Plane b is bit b of every byte: a number of 16n bits, ordered by row, then column, then block.
// So a word holds two rows of 4 blocks, one row of 8 blocks, or one byte of 32 blocks.
template <int n>
struct Planes {
  static constexpr int words = n / 2;
  uint32_t word[words][8];

  __device__ uint32_t& operator[](int i) { return word[i / 8][i % 8]; }
};

// Word w of plane b of n copies of one block, from a function that gives the same for 8 copies.
template <int n, class Eight>
__device__ __forceinline__ uint32_t regroup(Eight eight, int w, int b) {
  if constexpr (n == 8) return eight(w, b);
  else if constexpr (n == 32) return gpu::permute(eight(w / 4, b), 0, 0x1111 * (w % 4));
  else {
    const uint32_t upper = eight(2 * w, b), lower = eight(2 * w + 1, b);
    return (gpu::permute(upper, lower, 0x6420) & 0x0f0f0f0f) | (gpu::permute(upper, lower, 0x7531) & 0xf0f0f0f0);
  }
}

__device__ __forceinline__ uint32_t choose(uint32_t mask, uint32_t where_set, uint32_t elsewhere) {
  return gpu::logic<(gpu::kFirst & gpu::kSecond) | (gpu::kThird & ~gpu::kSecond)>(where_set, mask, elsewhere);
}

// Swaps two bits of every bit's address: that worth `distance` within a word, and that worth `stride` among the words.
template <int distance, int stride, int n>
__device__ __forceinline__ void exchange(Planes<n>& s) {
  constexpr uint32_t low = ~0u / ((1u << distance) + 1);
#pragma unroll
  for (int i = 0; i < 4 * n; ++i) {
    if (i & stride) continue;
    const uint32_t a = s[i], b = s[i + stride];
    if constexpr (distance >= 8) {
      s[i] = gpu::permute(a, b, distance == 8 ? 0x6240 : 0x5410);
      s[i + stride] = gpu::permute(a, b, distance == 8 ? 0x7351 : 0x7632);
    } else {
      s[i] = choose(low, a, b << distance);
      s[i + stride] = choose(low, a >> distance, b);
    }
  }
}

// Where a block's column goes, so that five exchanges make planes of them.
template <int n>
__device__ constexpr int place_of(int block, int column) {
  return n == 4 ? 4 * column + block : block / 8 * 32 + 8 * column + block % 8;
}

template <int n>
__device__ __forceinline__ Planes<n> to_planes(const Block (&blocks)[n]) {
  Planes<n> s;
#pragma unroll
  for (int i = 0; i < 4 * n; ++i) s[place_of<n>(i / 4, i % 4)] = blocks[i / 4].column[i % 4];
  exchange<8, n == 32 ? 32 : 8>(s);
  exchange<16, 2 * n>(s);
  exchange<1, 1>(s);
  exchange<2, 2>(s);
  exchange<4, 4>(s);
  return s;
}

template <int n>
__device__ __forceinline__ void from_planes(Planes<n> s, Block (&blocks)[n]) {
  exchange<4, 4>(s);
  exchange<2, 2>(s);
  exchange<1, 1>(s);
  exchange<16, 2 * n>(s);
  exchange<8, n == 32 ? 32 : 8>(s);
#pragma unroll
  for (int i = 0; i < 4 * n; ++i) blocks[i / 4].column[i % 4] = s[place_of<n>(i / 4, i % 4)];
}

template <int n>
__device__ __forceinline__ Planes<n> shift_rows(const Planes<n>& s) {
  Planes<n> next;
#pragma unroll
  for (int b = 0; b < 8; ++b) {
    if constexpr (n == 32) {
#pragma unroll
      for (int w = 0; w < 16; ++w) next.word[w][b] = s.word[w / 4 * 4 + (w + w / 4) % 4][b];
    } else if constexpr (n == 8) {
      next.word[0][b] = s.word[0][b];
#pragma unroll
      for (int r = 1; r < 4; ++r) next.word[r][b] = gpu::permute(s.word[r][b], s.word[r][b], 0x3210 + 0x1111 * r);
    } else {  // Odd rows move by half a byte, so they come from two copies of the row side by side.
      const uint32_t upper = s.word[0][b], lower = s.word[1][b];
      next.word[0][b] = gpu::permute(upper, gpu::permute(upper, 0, 0x3232) << 12, 0x7610);
      next.word[1][b] = gpu::permute(lower, gpu::permute(lower, 0, 0x3232) << 4, 0x7601);
    }
  }
  return next;
}

// Word w of plane b, once row r + rows has come to row r.
template <int n>
__device__ __forceinline__ uint32_t rows_up(const Planes<n>& s, int rows, int w, int b) {
  if (n == 4 && rows == 1) return gpu::permute(s.word[w][b], s.word[1 - w][b], 0x5432);
  return s.word[(w + rows * n / 8) % s.words][b];
}

// MixColumns and AddRoundKey. The key, as field.cuh folds it, takes an input that a gate has to spare.
template <int n, class Key>
__device__ __forceinline__ Planes<n> mix_columns(const Planes<n>& s, Key key) {
  constexpr uint8_t sum = gpu::kFirst ^ gpu::kSecond ^ gpu::kThird;
  Planes<n> pairs, next;
#pragma unroll
  for (int i = 0; i < 4 * n; ++i) {
    pairs[i] = gpu::logic<sum>(s.word[i / 8][i % 8], key(i / 8, i % 8), rows_up(s, 1, i / 8, i % 8));
  }
#pragma unroll
  for (int i = 0; i < 4 * n; ++i) {
    const int w = i / 8, b = i % 8;
    next[i] = gpu::logic<sum>(pairs.word[w][(b + 7) % 8], rows_up(s, 1, w, b), rows_up(pairs, 2, w, b));
    if (0x1a >> b & 1) next[i] ^= pairs.word[w][7];  // Doubling also adds the top bit to these three.
  }
  return next;
}

// Decryption has only the layout in which a word is a row.
__device__ __forceinline__ Planes<8> unshift_rows(Planes<8> s) {
#pragma unroll
  for (int i = 8; i < 32; ++i) s[i] = gpu::permute(s[i], s[i], 0x7654 - 0x1111 * (i / 8));
  return s;
}

// InvMixColumns and AddRoundKey. As in field.cuh's `unmix`, rows r and r + 2 each gain 4 times their sum, and
// MixColumns does the rest.
template <class Key>
__device__ __forceinline__ Planes<8> unmix_columns(Planes<8> s, Key key) {
  constexpr uint8_t sum = gpu::kFirst ^ gpu::kSecond ^ gpu::kThird;
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const uint32_t (&a)[8] = s.word[r];
    const uint32_t (&c)[8] = s.word[r + 2];
    const uint32_t top6 = a[6] ^ c[6];
    const uint32_t top7 = a[7] ^ c[7];
    // Bit b of the gain, as the two terms that a gate has inputs for. Bits 6 and 7 overflow into 0x1b and 0x36.
    const uint32_t gain[8][2] = {{top6, 0},
                                 {top6, top7},
                                 {a[0] ^ c[0], top7},
                                 {a[1] ^ c[1], top6},
                                 {gpu::logic<sum>(a[2], c[2], top6), top7},
                                 {a[3] ^ c[3], top7},
                                 {a[4], c[4]},
                                 {a[5], c[5]}};
#pragma unroll
    for (int b = 0; b < 8; ++b) {
      s.word[r][b] = gpu::logic<sum>(s.word[r][b], gain[b][0], gain[b][1]);
      s.word[r + 2][b] = gpu::logic<sum>(s.word[r + 2][b], gain[b][0], gain[b][1]);
    }
  }
  return mix_columns(s, key);
}

}  // namespace aes
