// Many messages, each with its own key. The first launch finishes the short ones, and lists the pieces of the long
// ones. The second is the same kernel on that list, and the third adds up each long message's pieces. It also
// erases the messages that are refused, once nothing else writes to `out`.
#pragma once

#include "order.cuh"
#include "piece.cuh"

namespace gcm {

constexpr uint64_t kMaxMessageBytes = (uint64_t(1) << 36) - 32;  // SP 800-38D's limit, where the counter would wrap.
constexpr uint32_t kNoMessage = ~0u;

struct Span {
  uint64_t start, bytes;

  __device__ bool is_within(uint64_t size) const { return start <= size && bytes <= size - start; }
};

// An entry of the list. A message's pieces are neighbours there.
struct ListedPiece {
  Element digest;
  uint32_t message, number;
};

// They start at zero.
struct Counters {
  unsigned long long turns[2];  // Those that warps have taken in each of the two launches, after their first.
  unsigned long long listed;
  unsigned long long refused;  // Not zero if any message is.
  unsigned long long spoiled;  // The bytes at the end of `out` that a bad span reaches into.

  // Only messages that overlap can ask for more than there is room for.
  __device__ uint64_t pieces(uint64_t room) const { return listed < room ? listed : room; }
};

template <class P>
__device__ __forceinline__ uint32_t pieces_in(uint64_t bytes) {
  return uint32_t((bytes + kPieceBytes<P> - 1) / kPieceBytes<P>);
}

// The length of a message's piece that starts at `done`.
template <class P>
__device__ __forceinline__ uint32_t piece_bytes(const Span& span, uint64_t done) {
  return uint32_t(span.bytes - done < kPieceBytes<P> ? span.bytes - done : kPieceBytes<P>);
}

// What an encryption writes for each message, or what a decryption reads and writes.
struct Outcomes {
  uint8_t* tags;
  const uint8_t* given_tags;
  bool* ok;

  // Each lane of a group may call it, and its `leader` writes. Returns whether the output may stay.
  template <class P>
  __device__ __forceinline__ bool conclude(uint64_t message, const Element& digest, bool leader) const {
    const bool authentic = !P::decrypts || matches(given_tags + 16 * message, digest);
    if (leader && P::decrypts) ok[message] = authentic;
    if (leader && !P::decrypts) store_block(tags + 16 * message, block_of(digest));
    return authentic;
  }

  template <class P>
  __device__ __forceinline__ void refuse(uint64_t message) const {
    if constexpr (P::decrypts) ok[message] = false;
    else store_block(tags + 16 * message, Block{});
  }
};

struct Batch {
  const uint32_t *keys, *nonces;
  const uint8_t *aad, *in;
  const Span *aad_spans, *spans;
  uint8_t* out;
  uint64_t aad_bytes, bytes, count;
  Counters* counters;
  ListedPiece* list;
  uint64_t room;  // In the list.

  __device__ bool holds(const Span& span) const { return span.is_within(bytes) && span.bytes <= kMaxMessageBytes; }

  // Nobody can tell where a bad span was meant to end, so it spoils all from its start on.
  __device__ __forceinline__ void note_refusal(const Span& span, bool span_is_bad) const {
    atomicMax(&counters->refused, 1ull);
    if (span_is_bad && span.start < bytes) atomicMax(&counters->spoiled, 0ull + bytes - span.start);
  }

  // Only after the first launch.
  __device__ __forceinline__ bool is_refused(uint64_t message) const {
    const Span span = spans[message];
    if (!holds(span) || !aad_spans[message].is_within(aad_bytes)) return true;
    return span.bytes != 0 && span.start + span.bytes > bytes - counters->spoiled;
  }

  // The whole warp must call it together. Returns whether they fit. `pieces` is 0 for a message that is not long.
  template <int lanes>
  __device__ __forceinline__ bool enlist(uint32_t message, uint32_t pieces) const {
    const uint32_t lane = threadIdx.x % lanes;
    const uint64_t taken = pieces != 0 && lane == 0 ? atomicAdd(&counters->listed, 0ull + pieces) : 0;
    const uint64_t first = from_lane(taken, threadIdx.x % 32 - lane);
    const bool fits = first + pieces <= room;
#pragma unroll 1
    for (uint32_t i = lane; i < pieces && first + i < room; i += lanes) {
      list[first + i] = {{}, fits ? message : kNoMessage, i};
    }
    return fits;
  }
};

// What a launch encrypts or decrypts of an item. It only sets the order, so a bad span needs no care.
template <class P>
__device__ __forceinline__ uint32_t bytes_to_do(const Batch& batch, bool from_list, uint32_t item) {
  if (!from_list) return batch.spans[item].bytes > kPieceBytes<P> ? 0 : uint32_t(batch.spans[item].bytes);
  const uint32_t message = batch.list[item].message;
  if (message == kNoMessage) return 0;
  return piece_bytes<P>(batch.spans[message], uint64_t(batch.list[item].number) * kPieceBytes<P>);
}

// In shared memory: the rounds' tables, each warp's hash table, and each message's round keys.
template <class P, class Rounds>
__device__ __forceinline__ void take_turns(const Rounds& rounds, const Batch& batch, const Outcomes& outcomes,
                                           bool from_list, uint64_t items) {
  constexpr uint32_t lanes = P::message_lanes, keys_start = Rounds::bytes + P::block_size / 32 * kHashTableBytes<P>;
  Block* shared_keys = reinterpret_cast<Block*>(gpu::dynamic_shared() + keys_start) +
                       threadIdx.x / lanes * (P::rounds + 1);
  const bool leader = threadIdx.x % lanes == 0;
#pragma unroll 1
  for (uint64_t turn = warp_in_grid(); turn * (32 / lanes) < items;) {
    const uint32_t place = first_place<32 / lanes>(uint32_t(turn), uint32_t(items)) + threadIdx.x % 32 / lanes;
    const uint32_t item = item_at(place, items, [&](uint32_t i) { return bytes_to_do<P>(batch, from_list, i); });
    uint32_t message = item >= items ? kNoMessage : from_list ? batch.list[item].message : item;
    bool works = message != kNoMessage;
    message = works ? message : 0;  // Idle lanes keep in step with their warp, on no bytes.
    const Span aad = batch.aad_spans[message], span = batch.spans[message];
    if (!from_list) {
      const bool valid = aad.is_within(batch.aad_bytes) && batch.holds(span);
      const bool is_long = span.bytes > kPieceBytes<P>;
      const bool fits = batch.enlist<lanes>(message, works && valid && is_long ? pieces_in<P>(span.bytes) : 0);
      if (works && leader && !(valid && fits)) batch.note_refusal(span, !batch.holds(span) || (valid && !fits));
      works = works && valid && !is_long;
    }
    if (__any_sync(~0u, works)) {
      Piece piece = {};
      if (works) {
        const uint64_t done = from_list ? uint64_t(batch.list[item].number) * kPieceBytes<P> : 0;
        const uint64_t at = span.start + done;
        piece = {batch.aad + aad.start, batch.in + at, batch.out + at,
                 aad.bytes, span.bytes, uint32_t(done / 16), piece_bytes<P>(span, done), done == 0};
      }
      const uint32_t* key = batch.keys + uint64_t(message) * (P::rounds - 6);
      MessageCipher<P, Rounds> cipher(rounds, key, batch.nonces + uint64_t(message) * 3, shared_keys);
      const Element digest = process_piece<P>(cipher, piece, Rounds::bytes + threadIdx.x / 32 * kHashTableBytes<P>);
      __syncwarp();  // A forged message's plaintext is written before another lane erases it.
      if (works && from_list && leader) batch.list[item].digest = digest;
      if (works && !from_list && !outcomes.conclude<P>(message, digest, leader)) {
        zero_bytes(piece.out, piece.bytes, threadIdx.x % lanes, lanes);
      }
    }
    const uint64_t taken = threadIdx.x % 32 == 0 ? atomicAdd(&batch.counters->turns[from_list], 1ull) : 0;
    turn = warps_in_grid() + from_lane(taken, 0);
  }
}

// Warps take work as they finish, so the hybrid's two kinds need no fixed shares.
template <class P>
__device__ __forceinline__ void batch_launch(const Batch& batch, const Outcomes& outcomes, bool from_list) {
  const uint64_t items = from_list ? batch.counters->pieces(batch.room) : batch.count;
  if (uint64_t(blockIdx.x) * (32 / P::message_lanes) >= items) return;
  const BlockRounds<P> rounds{};
  rounds.fill();
  __syncthreads();
  if constexpr (P::method != aes::Method::hybrid) {
    take_turns<P>(rounds, batch, outcomes, from_list, items);
  } else if (__shfl_sync(~0u, threadIdx.x, 0) < aes::TableRole<P>::workers) {
    take_turns<aes::TableRole<P>>(rounds, batch, outcomes, from_list, items);
  } else {
    take_turns<aes::PlaneRole<P>>(rounds, batch, outcomes, from_list, items);
  }
}

template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    batch_encrypt_kernel(const uint32_t* keys, const uint32_t* nonces, const uint8_t* aad, const Span* aad_spans,
                         const uint8_t* in, const Span* spans, uint8_t* out, uint8_t* tags, uint64_t aad_bytes,
                         uint64_t bytes, uint64_t count, Counters* counters, ListedPiece* list, uint64_t room,
                         bool from_list) {
  const Batch batch = {keys, nonces, aad, in, aad_spans, spans, out, aad_bytes, bytes, count, counters, list, room};
  batch_launch<P>(batch, {tags, nullptr, nullptr}, from_list);
}

template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    batch_decrypt_kernel(const uint32_t* keys, const uint32_t* nonces, const uint8_t* aad, const Span* aad_spans,
                         const uint8_t* in, const Span* spans, uint8_t* out, const uint8_t* tags, bool* ok,
                         uint64_t aad_bytes, uint64_t bytes, uint64_t count, Counters* counters, ListedPiece* list,
                         uint64_t room, bool from_list) {
  const Batch batch = {keys, nonces, aad, in, aad_spans, spans, out, aad_bytes, bytes, count, counters, list, room};
  batch_launch<P>(batch, {nullptr, tags, ok}, from_list);
}

// A warp adds up a long message's pieces, and wipes them.
template <class P>
__device__ __forceinline__ void join_pieces(const Batch& batch, const Outcomes& outcomes) {
  ListedPiece* list = batch.list;
  for (uint64_t first = warp_in_grid(); first < batch.counters->pieces(batch.room); first += warps_in_grid()) {
    const uint32_t message = list[first].message;
    if (message == kNoMessage || list[first].number != 0) continue;
    Element sum = {};
    for (uint32_t i = threadIdx.x % 32; i < pieces_in<P>(batch.spans[message].bytes); i += 32) {
      sum = sum ^ list[first + i].digest;
      list[first + i].digest = {};
    }
    const bool stands = batch.counters->refused == 0 || !batch.is_refused(message);
    outcomes.conclude<P>(message, warp_sum(sum), stands && threadIdx.x % 32 == 0);
  }
}

// In place, a refused message's bytes would still be its input, and pass for its output.
template <class P>
__device__ __forceinline__ void erase_refused(const Batch& batch, const Outcomes& outcomes) {
  if (batch.counters->refused == 0) return;
  const uint32_t lane = threadIdx.x % 32;
  const uint64_t spoiled = batch.counters->spoiled;
  zero_bytes(batch.out + batch.bytes - spoiled, spoiled, 32 * warp_in_grid() + lane, 32 * warps_in_grid());
  for (uint64_t message = warp_in_grid(); message < batch.count; message += warps_in_grid()) {
    if (!batch.is_refused(message)) continue;
    const Span span = batch.spans[message];
    if (lane == 0) outcomes.refuse<P>(message);
    if (batch.holds(span)) zero_bytes(batch.out + span.start, span.bytes, lane, 32);
  }
}

template <class P>
__global__ void __launch_bounds__(1024)
    tags_kernel(const Span* aad_spans, const Span* spans, uint8_t* out, uint8_t* tags, uint64_t aad_bytes,
                uint64_t bytes, uint64_t count, Counters* counters, ListedPiece* list, uint64_t room) {
  const Batch batch = {{}, {}, {}, {}, aad_spans, spans, out, aad_bytes, bytes, count, counters, list, room};
  join_pieces<P>(batch, {tags, nullptr, nullptr});
  erase_refused<P>(batch, {tags, nullptr, nullptr});
}

template <class P>
__global__ void __launch_bounds__(1024)
    verdicts_kernel(const Span* aad_spans, const Span* spans, uint8_t* out, const uint8_t* tags, bool* ok,
                    uint64_t aad_bytes, uint64_t bytes, uint64_t count, Counters* counters, ListedPiece* list,
                    uint64_t room) {
  const Batch batch = {{}, {}, {}, {}, aad_spans, spans, out, aad_bytes, bytes, count, counters, list, room};
  join_pieces<P>(batch, {nullptr, tags, ok});
  erase_refused<P>(batch, {nullptr, tags, ok});
}

// A warp erases a piece of a forged long message.
template <class P>
__global__ void erase_pieces_kernel(const Span* spans, uint8_t* out, const bool* ok, const Counters* counters,
                                    const ListedPiece* list, uint64_t room) {
  for (uint64_t i = warp_in_grid(); i < counters->pieces(room); i += warps_in_grid()) {
    const uint32_t message = list[i].message;
    if (message == kNoMessage || ok[message]) continue;
    const uint64_t done = uint64_t(list[i].number) * kPieceBytes<P>;
    zero_bytes(out + spans[message].start + done, piece_bytes<P>(spans[message], done), threadIdx.x % 32, 32);
  }
}

}  // namespace gcm
