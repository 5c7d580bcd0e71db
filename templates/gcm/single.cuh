// One message, by the whole GPU. As in the AES template, counters come in lines of 256. Line 0 starts with the counter
// of the tag's mask, and the data's first block has counter 2. Whole lines take the cipher's fast path, and the blocks
// before and after them are taken one a thread. Every thread weighs its part by a power of H and adds it to `digest`.
#pragma once

#include "aes/ctr.cuh"
#include "horner.cuh"
#include "key.cuh"
#include "tag.cuh"

namespace gcm {

constexpr uint32_t kLine = 256, kFirstCounter = 2;
constexpr uint32_t kHashThreads = 256;  // Of a block of the hash pass, as launches.toml has it.

// Where a message's blocks stand in GHASH.
struct Lengths {
  uint64_t aad_bytes, bytes;

  static constexpr uint64_t first_in_lines = kLine - kFirstCounter;

  __device__ uint64_t lines() const { return bytes / 16 < first_in_lines ? 0 : (bytes / 16 - first_in_lines) / kLine; }
  __device__ uint64_t aad_lines() const { return aad_bytes / 16 / kLine; }

  // The power of H that a block is multiplied by. The lengths' own block comes last, with the first power.
  __device__ uint64_t weight(uint64_t block) const { return blocks_in(bytes) - block + 1; }
  __device__ uint64_t aad_weight(uint64_t block) const { return blocks_in(aad_bytes) - block + weight(0); }
};

template <class P>
__device__ constexpr uint32_t cipher_shared_bytes() {
  return P::sliced ? 0 : aes::Rounds<P>::bytes;
}

// Encrypts or decrypts `lines` lines, from the `first`. Returns this thread's part of their hash.
template <class P>
__device__ __forceinline__ Element cipher_lines(const aes::Cipher<P>& cipher, const Element& h, aes::Number counter,
                                                const Block* in, Block* out, Lengths lengths, uint64_t first,
                                                uint64_t lines) {
  constexpr int n = P::in_flight, stride = kLine / n;
  constexpr bool hashes = P::hash_pass == Pass::fused;
  aes::Share<P> share(lines * kLine);
  share.member = (share.member + kFirstCounter) % stride;  // So that a warp's accesses are aligned with the data.
  counter.limb[0] += (first + 1) * kLine;
  auto keystream = aes::make_keystream(cipher, share, counter);

  const TablePlace place = {cipher_shared_bytes<P>(), threadIdx.x, P::block_size};
  Horner<P, n, hashes ? P::hash : Hash::none> horner(power<P, stride>(h), place);
  if constexpr (hashes && P::hash == Hash::tables) __syncthreads();

  uint64_t at = Lengths::first_in_lines + (first + share.first) * kLine + share.member;
  Block data[n], result[n];
  const auto load = [&](uint64_t from) {
#pragma unroll
    for (int k = 0; k < n; ++k) data[k] = in[from + k * stride];
  };
  if (P::prefetch && share.first < share.end) load(at);
  for (uint32_t line = share.first; line < share.end; ++line, at += kLine) {
    if (!P::prefetch) load(at);
    keystream.next(line, result);
#pragma unroll
    for (int k = 0; k < n; ++k) out[at + k * stride] = result[k] = result[k] ^ data[k];
    horner.add(P::decrypts ? data : result);
    if (P::prefetch && line + 1 < share.end) load(at + kLine);
  }
  return hashes && share.first < share.end ? times_power<P>(horner.sum, h, lengths.weight(at - stride)) : Element{};
}

// What whole lines leave over is three lines of slots: line 0, whose unused counter 0 stands for the lengths; the
// data's last line; and the last of the associated data. Returns a slot's part of the tag.
template <class P, class Cipher>
__device__ __forceinline__ Element odd_block(const Cipher& cipher, const Element& h, const aes::Number& counter,
                                             const uint8_t* aad, const uint8_t* in, uint8_t* out, Lengths lengths,
                                             uint32_t slot) {
  Element value = lengths_block(lengths.aad_bytes, lengths.bytes);
  uint64_t weight = 1;
  if (slot >= 2 * kLine) {
    const uint64_t block = lengths.aad_lines() * kLine + slot % kLine, at = 16 * block;
    if (at >= lengths.aad_bytes) return {};
    value = element_of(load_block(aad + at, lengths.aad_bytes - at)), weight = lengths.aad_weight(block);
  } else if (slot != 0) {
    const uint64_t count = slot < kLine ? slot : lengths.lines() * kLine + slot;
    const uint64_t block = count - kFirstCounter, at = 16 * block;
    if (slot != 1 && at >= lengths.bytes) return {};
    const Block pad = cipher.alone(aes::counter_block(counter, count));
    if (slot == 1) return element_of(pad);
    const Block data = load_block(in + at, lengths.bytes - at);
    const Block result = store_block(out + at, data ^ pad, lengths.bytes - at);
    value = element_of(P::decrypts ? data : result), weight = lengths.weight(block);
  }
  return times_power<P>(value, h, weight);
}

// `counter` has the nonce and 32 zero bits. The limit on `bytes` keeps those from carrying into the nonce.
template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    cipher_kernel(const GPU_GRID_CONSTANT Key key, aes::Number counter, const uint8_t* aad, const Block* in, Block* out,
                  uint64_t aad_bytes, uint64_t bytes, Element* digest) {
  const aes::Ciphers<P> ciphers(key.schedule);
  const Element h = hash_key(key.encrypted_zero);
  const Lengths lengths = {aad_bytes, bytes};
#pragma unroll 1
  for (uint32_t warp = warp_in_grid(); warp < 3 * kLine / 32; warp += warps_in_grid()) {
    add_to_digest(digest, odd_block<P>(ciphers.main, h, counter, aad, reinterpret_cast<const uint8_t*>(in),
                                       reinterpret_cast<uint8_t*>(out), lengths, 32 * warp + threadIdx.x % 32));
  }
  if (lengths.lines() == 0) return;
  // The hybrid divides its work in steps of 32, so that many stand for a line.
  ciphers.divide(32 * lengths.lines(), [&](const auto& cipher, uint64_t first, uint64_t count) {
    const Element part = cipher_lines(cipher, h, counter, in, out, lengths, first / 32, count / 32);
    if constexpr (P::hash_pass == Pass::fused) add_to_digest(digest, part);
  });
}

// Hashes whole lines at any address, a run of them to each warp. `weight` is the first block's.
template <class P>
__device__ __forceinline__ void hash_lines(const Element& h, const uint8_t* data, uint64_t lines, uint64_t weight,
                                           Element* digest) {
  constexpr int n = kLine / 32;
  Horner<P, n> horner(power<P, 32>(h), {0, threadIdx.x, kHashThreads});
  if constexpr (P::hash == Hash::tables) __syncthreads();
  const uint64_t each = (lines + warps_in_grid() - 1) / warps_in_grid(), first = each * warp_in_grid();
  if (first >= lines) return;
  const uint64_t end = first + each < lines ? first + each : lines;
  for (uint64_t line = first; line < end; ++line) {
    const uint8_t* from = data + 16 * (line * kLine + threadIdx.x % 32);
    Block blocks[n];
    if (past_boundary(data, 16) == 0) {
#pragma unroll
      for (int k = 0; k < n; ++k) blocks[k] = reinterpret_cast<const Block*>(from)[32 * k];
    } else {
#pragma unroll
      for (int k = 0; k < n; ++k) blocks[k] = load_unaligned(from + 16 * 32 * k);
    }
    horner.add(blocks);
  }
  add_to_digest(digest, times_power<P>(horner.sum, h, weight - (end * kLine - 32 + threadIdx.x % 32)));
}

// The whole lines of the associated data, or else of the ciphertext, for a hash that is not fused.
template <class P>
__global__ void __launch_bounds__(kHashThreads)
    hash_kernel(const GPU_GRID_CONSTANT Key key, bool of_aad, const uint8_t* data, uint64_t aad_bytes, uint64_t bytes,
                Element* digest) {
  const Lengths lengths = {aad_bytes, bytes};
  const uint64_t first = of_aad ? 0 : Lengths::first_in_lines;
  hash_lines<P>(hash_key(key.encrypted_zero), data + 16 * first, of_aad ? lengths.aad_lines() : lengths.lines(),
                of_aad ? lengths.aad_weight(first) : lengths.weight(first), digest);
}

// One thread runs these two. The digest of a forged message is the tag that its forger wants, so it is wiped.
template <class P>
__global__ void tag_kernel(Element* digest, uint8_t* tag) {
  store_block(tag, block_of(*digest));
  *digest = {};
}

template <class P>
__global__ void verdict_kernel(Element* digest, const uint8_t* tag, bool* ok) {
  *ok = matches(tag, *digest);
  *digest = {};
}

template <class P>
__global__ void erase_kernel(const bool* ok, uint8_t* out, uint64_t bytes) {
  if (!*ok) zero_bytes(out, bytes, uint64_t(blockIdx.x) * blockDim.x + threadIdx.x, uint64_t(gridDim.x) * blockDim.x);
}

}  // namespace gcm
