// Checking a variant's output where it lies. A buffer is a whole number of 16-byte chunks: a guard,
// the data in bytes [begin, end), and another guard.

#include "tolerance.cuh"

using u32 = unsigned int;
using u64 = unsigned long long;

enum Operation : u32 { poison, compare_exactly, compare_floats, compare_doubles, checksum, wait, restore, digest };

struct alignas(16) Chunk {
  u64 half[2];
};

struct Verdict {
  u64 wrong;        // Data bytes in elements that differ. For `checksum` and `digest`, the result.
  u64 first_wrong;  // The lowest offset among them.
  u64 guard_bytes;  // Guard bytes that differ.
};

template <class T>
__device__ bool is_close_as(const unsigned char* got, const unsigned char* want, double rtol, double atol) {
  return is_close(*reinterpret_cast<const T*>(got), *reinterpret_cast<const T*>(want), rtol, atol);
}

// Each data byte becomes `fill`, or with a negative `fill` the complement of its right value, so
// that a byte left unwritten cannot pass.
__device__ Chunk poisoned(Chunk chunk, u64 at, u64 begin, u64 end, int fill) {
  for (int half = 0; half < 2; ++half, at += 8) {
    const u64 inside = at < begin || at >= end ? 0 : end - at >= 8 ? ~0ull : (1ull << 8 * (end - at)) - 1;
    const u64 wanted = fill < 0 ? ~chunk.half[half] : 0x0101010101010101ull * fill;
    chunk.half[half] ^= (chunk.half[half] ^ wanted) & inside;
  }
  return chunk;
}

// Not linear, so a sum of these also tells apart data that has the same words in another order.
__device__ u64 scrambled(u64 word, u64 index) {
  constexpr u64 odd = 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio.
  word += index * odd;
  word = (word ^ word >> 32) * odd;
  return word ^ word >> 32;
}

extern "C" __global__ void check(Operation operation, Chunk* actual, const Chunk* expected, u64 chunks, u64 begin,
                                 u64 end, int fill, double rtol, double atol, Verdict* verdict) {
  Verdict mine = {0, ~0ull, 0};
  if (operation == wait) {  // Passes time and leaves the caches alone.
    for (u64 i = 0; i < chunks; ++i) mine.wrong = mine.wrong * mine.wrong + i;
    verdict->wrong = mine.wrong;
    return;
  }
  for (u64 i = u64(blockIdx.x) * blockDim.x + threadIdx.x; i < chunks; i += u64(gridDim.x) * blockDim.x) {
    const Chunk want = expected[i];
    if (operation == poison) {
      actual[i] = poisoned(want, 16 * i, begin, end, fill);
    } else if (operation == restore) {
      actual[i] = want;
    } else if (operation == checksum) {  // Odd weights: any change to one word changes the sum.
      mine.wrong +=
          (want.half[0] ^ want.half[0] >> 32) * (4 * i + 1) + (want.half[1] ^ want.half[1] >> 32) * (4 * i + 3);
    } else if (operation == digest) {
      mine.wrong += scrambled(want.half[0], 2 * i) + scrambled(want.half[1], 2 * i + 1);
    } else if (const Chunk got = actual[i]; got.half[0] != want.half[0] || got.half[1] != want.half[1]) {
      const unsigned char* a = reinterpret_cast<const unsigned char*>(actual);
      const unsigned char* b = reinterpret_cast<const unsigned char*>(expected);
      for (u64 at = 16 * i; at < 16 * i + 16; ++at) {
        if (at < begin || at >= end) {
          mine.guard_bytes += a[at] != b[at];
        } else if (!(operation == compare_floats    ? is_close_as<float>(a + at / 4 * 4, b + at / 4 * 4, rtol, atol)
                     : operation == compare_doubles ? is_close_as<double>(a + at / 8 * 8, b + at / 8 * 8, rtol, atol)
                                                    : a[at] == b[at])) {
          if (mine.wrong++ == 0) mine.first_wrong = at - begin;
        }
      }
    }
  }
  if (mine.wrong != 0) atomicAdd(&verdict->wrong, mine.wrong);
  if (mine.first_wrong != ~0ull) atomicMin(&verdict->first_wrong, mine.first_wrong);
  if (mine.guard_bytes != 0) atomicAdd(&verdict->guard_bytes, mine.guard_bytes);
}

// A new block finds in shared memory whatever the last block on its SM left there. So blocks that each take all of it
// set it to `fill`, and a variant that reads what it never wrote then gets that in place of a lucky zero.
extern "C" __global__ void poison_shared(u32 words, u32 fill) {
  extern __shared__ u64 all_shared[];
  volatile u64* word = all_shared;  // Nothing here reads it, and the stores must stay.
  for (u32 i = threadIdx.x; i < words; i += blockDim.x) word[i] = 0x0101010101010101ull * fill;
}

// What follows runs only on an output whose bytes `check` found wrong, to judge it number by number.

struct Mismatch {
  u64 wrong;
  u64 worst;  // The top 24 bits of how far it is out of tolerance, and 40 of its index.
  u64 atol;   // The bits of the least that would pass,
  u64 rtol;   // if the other stayed as it is.
};

union Bits {
  u64 word;
  double value;
};

__device__ double from_bits(u64 word) {
  Bits bits;
  bits.word = word;
  return bits.value;
}

// Those of doubles that are not negative are in the doubles' own order.
__device__ u64 bits_of(double value) {
  Bits bits;
  bits.value = value;
  return bits.word;
}

constexpr u64 infinity_bits = 0x7ffull << 52;

__device__ u64 load(const unsigned char* at, u32 size) {
  u64 word = 0;
  for (u32 byte = 0; byte < size; ++byte) word |= u64(at[byte]) << 8 * byte;
  return word;
}

// The format with four exponent bits has no infinity, and only all ones is its NaN.
__device__ double decoded(u64 word, u32 size, u32 exponent_bits) {
  if (size == 8) return from_bits(word);
  const u32 fraction_bits = 8 * size - 1 - exponent_bits, top = (1u << exponent_bits) - 1;
  const u32 fraction = word & ((1u << fraction_bits) - 1), exponent = word >> fraction_bits & top;
  const double sign = word >> (8 * size - 1) ? -1 : 1;
  if (exponent == top && (exponent_bits != 4 || fraction == 7)) return sign * from_bits(infinity_bits | fraction);
  const u64 power = 1023 + (exponent ? exponent : 1) - top / 2 - fraction_bits;
  return sign * (exponent ? fraction | 1u << fraction_bits : fraction) * from_bits(power << 52);
}

__device__ u64 larger(u64 a, u64 b) { return a > b ? a : b; }

// Each element has `length` numbers of `size` bytes, and the next begins `stride` bytes on. Integers have no exponent.
extern "C" __global__ void measure_mismatch(const unsigned char* actual, const unsigned char* expected, u64 numbers,
                                            u32 stride, u32 length, u32 size, u32 exponent_bits, double rtol,
                                            double atol, Mismatch* total) {
  Mismatch mine = {0, 0, 0, 0};
  for (u64 i = u64(blockIdx.x) * blockDim.x + threadIdx.x; i < numbers; i += u64(gridDim.x) * blockDim.x) {
    const u64 at = i / length * stride + i % length * size;
    const u64 got = load(actual + at, size), want = load(expected + at, size);
    if (got == want) continue;
    u64 excess = infinity_bits, least_atol = infinity_bits, least_rtol = infinity_bits;
    if (exponent_bits != 0) {
      const double a = decoded(got, size, exponent_bits), b = decoded(want, size, exponent_bits);
      if (is_close(a, b, rtol, atol)) continue;
      const double magnitude = b < 0 ? -b : b, gap = a < b ? b - a : a - b;
      if (gap - gap == 0) {  // Or else no tolerance would pass.
        excess = bits_of(gap - (atol + rtol * magnitude));
        least_atol = bits_of(gap - rtol * magnitude);
        if (magnitude != 0) least_rtol = bits_of((gap - atol) / magnitude);
      }
    }
    mine = {mine.wrong + 1, larger(mine.worst, excess >> 40 << 40 | i), larger(mine.atol, least_atol),
            larger(mine.rtol, least_rtol)};
  }
  if (mine.wrong == 0) return;
  atomicAdd(&total->wrong, mine.wrong);
  atomicMax(&total->worst, mine.worst);
  atomicMax(&total->atol, mine.atol);
  atomicMax(&total->rtol, mine.rtol);
}

// What follows sums up an output that has no right answer, as sketch.py describes.

struct Bucket {
  double mixed, squares, change_squares, total, total_change, sample;
  u64 written, digest, not_finite;
};

constexpr u32 most_sketch_threads = 128;
constexpr u32 leading_samples = 64;  // Results for each block are at the front of an array that may be far longer.

__device__ u64 word_at(const unsigned char* array, u64 index, u32 size) {
  if (size == 8) return reinterpret_cast<const u64*>(array)[index];
  if (size == 4) return reinterpret_cast<const u32*>(array)[index];
  return size == 2 ? reinterpret_cast<const unsigned short*>(array)[index] : array[index];
}

__device__ double value_of(u64 word, u32 size, u32 exponent_bits, u32 is_signed) {
  if (exponent_bits != 0) return decoded(word, size, exponent_bits);
  const u32 unused = 64 - 8 * size;
  return is_signed ? double(static_cast<long long>(word << unused) >> unused) : double(word);
}

__device__ bool is_finite(double value) { return value - value == 0; }

// Each block fills one bucket, always in the same order.
extern "C" __global__ void sketch(const unsigned char* actual, const unsigned char* original, u64 numbers, u32 size,
                                  u32 exponent_bits, u32 is_signed, Bucket* buckets) {
  __shared__ Bucket of_thread[most_sketch_threads];
  Bucket mine = {};
  for (u64 i = u64(blockIdx.x) * blockDim.x + threadIdx.x; i < numbers; i += u64(gridDim.x) * blockDim.x) {
    const u64 word = word_at(actual, i, size);
    const u64 first_word = word_at(original, i, size);
    const double value = value_of(word, size, exponent_bits, is_signed);
    mine.digest += scrambled(word, i);
    mine.written += word != first_word;
    if (!is_finite(value)) {
      mine.not_finite += scrambled(1 + (value > 0) + 2 * (value < 0), i);
      continue;
    }
    mine.mixed += scrambled(0, i) >> 63 ? -value : value;
    if (word == first_word) continue;
    const double first = value_of(first_word, size, exponent_bits, is_signed);
    const double change = is_finite(first) ? value - first : value;
    mine.squares += value * value;
    mine.change_squares += change * change;
    mine.total += value;
    mine.total_change += change;
  }
  of_thread[threadIdx.x] = mine;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (u32 thread = 1; thread < blockDim.x; ++thread) {
    const Bucket other = of_thread[thread];
    mine.mixed += other.mixed;
    mine.squares += other.squares;
    mine.change_squares += other.change_squares;
    mine.total += other.total;
    mine.total_change += other.total_change;
    mine.written += other.written;
    mine.digest += other.digest;
    mine.not_finite += other.not_finite;
  }
  const bool in_order = numbers == gridDim.x || blockIdx.x < leading_samples;
  const u64 place = in_order ? blockIdx.x : scrambled(1, blockIdx.x) % numbers;
  const u64 word = word_at(actual, place, size);
  const double value = value_of(word, size, exponent_bits, is_signed);
  const bool counts = word != word_at(original, place, size) && is_finite(value);
  mine.sample = counts ? value : from_bits(~0ull);
  buckets[blockIdx.x] = mine;
}

// To or from a module's variable, which has no guards and may have any alignment.
extern "C" __global__ void copy_bytes(unsigned char* to, const unsigned char* from, u64 size) {
  const u64 first = u64(blockIdx.x) * blockDim.x + threadIdx.x;
  const u64 step = u64(gridDim.x) * blockDim.x;
  const u64 words = (u64(to) | u64(from)) % sizeof(u32) == 0 ? size / sizeof(u32) : 0;
  for (u64 i = first; i < words; i += step) reinterpret_cast<u32*>(to)[i] = reinterpret_cast<const u32*>(from)[i];
  for (u64 i = words * sizeof(u32) + first; i < size; i += step) to[i] = from[i];
}
