// Hashes what code built as tests/support/traces.py does reveals, in order. g++ calls these hooks.
// The constant-time hash has every branch and address. The timing-safe one has the same, except that in dynamic shared
// memory it has only how many words each warp-wide access asks of each bank, which fixes its count of wavefronts.
#include <stdint.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "device.hpp"

namespace {

constexpr uint32_t kWarp = 32, kBanks = 32;
constexpr uintptr_t kMaxShared = 256 << 10;  // The emulator keeps all other memory further from its start.

void mix(uint64_t& hash, uint64_t value) { hash = (hash ^ hash >> 29 ^ value) * 0x9e3779b97f4a7c15; }

// Values go to its parts in turn, so that none waits for the multiplication before it.
struct WideHash {
  uint64_t parts[8], count;

  void add(uint64_t value) { mix(parts[count++ % 8], value); }

  uint64_t mixed_into(uint64_t hash) const {
    for (const uint64_t part : parts) mix(hash, part);
    return hash;
  }
};

WideHash in_both;
uint64_t constant_time, timing_safe;  // What each has besides.

// The offsets at which each lane has run one load or store. The lanes' n-th runs make the warp's n-th access.
struct Instruction {
  uint32_t width;
  std::array<std::vector<uint32_t>, kWarp> offsets;

  bool runs(uint32_t lane, size_t n) const { return n < offsets[lane].size(); }

  bool neighbours_agree(uint32_t distance, size_t n) const {
    for (uint32_t lane = 0; lane < kWarp; ++lane) {
      const uint32_t other = lane ^ distance;
      if (runs(lane, n) && runs(other, n) && offsets[lane][n] != offsets[other][n]) return false;
    }
    return true;
  }

  // A group of lanes takes as many wavefronts as its busiest bank has words, as in tuner/compile/instrument/rules.cuh.
  // That count alone would hide 16 replicas, where nearly every access takes two.
  void note_banks(size_t n) const {
    const uint32_t bytes = std::max(width, 4u), words_across = 4 * kBanks / bytes;
    const bool in_pairs = bytes > 4 && (neighbours_agree(1, n) || neighbours_agree(2, n));
    const uint32_t group = in_pairs ? 2 * words_across : words_across;
    for (uint32_t first = 0; first < kWarp; first += group) {
      uint32_t words[kBanks][kWarp], counts[kBanks] = {};
      for (uint32_t lane = first; lane < first + group; ++lane) {
        if (!runs(lane, n)) continue;
        const uint32_t word = offsets[lane][n] / bytes, bank = word % words_across;
        uint32_t* const end = words[bank] + counts[bank];
        if (std::find(words[bank], end, word) == end) words[bank][counts[bank]++] = word;
      }
      for (const uint32_t count : counts) mix(timing_safe, count);
    }
  }
};

std::map<const void*, Instruction> instructions;  // By their place in the code, since the warp last met.
Instruction* last_instruction;
uint32_t last_thread;

void note_shared_accesses() {
  for (const auto& [place, instruction] : instructions) {
    size_t accesses = 0;
    for (const auto& own : instruction.offsets) accesses = std::max(accesses, own.size());
    for (size_t n = 0; n < accesses; ++n) instruction.note_banks(n);
  }
  instructions.clear();
  last_instruction = nullptr;
}

// The emulator runs a warp's lanes in order, each as far as the next shuffle or barrier. Blocks are one-dimensional.
[[gnu::noinline]] void follow_warp() {
  if (threadIdx.x < last_thread || threadIdx.x / kWarp != last_thread / kWarp) note_shared_accesses();
  last_thread = threadIdx.x;
}

inline void note(const void* address) {
  in_both.add(uintptr_t(address));
  if (threadIdx.x != last_thread) follow_warp();
}

// A GPU's compiler joins the halves of an aligned 16 bytes into one access. test_gpu_timing.py sees that it does.
bool is_second_half(uint32_t offset, uint32_t width) {
  if (width != 8 || offset % 16 != 8 || last_instruction == nullptr || last_instruction->width != 8) return false;
  const std::vector<uint32_t>& own = last_instruction->offsets[threadIdx.x % kWarp];
  return !own.empty() && own.back() == offset - 8;
}

[[gnu::noinline]] void access_shared(uint32_t offset, uint32_t width, const void* place) {
  note(place);
  mix(constant_time, offset);
  if (is_second_half(offset, width)) {
    last_instruction->width = 16;
    return;
  }
  last_instruction = &instructions[place];
  last_instruction->width = width;
  last_instruction->offsets[threadIdx.x % kWarp].push_back(offset);
}

inline void access(const void* address, uint32_t width, const void* place) {
  const uintptr_t offset = uintptr_t(address) - uintptr_t(emulator::dynamic_shared());
  offset < kMaxShared ? access_shared(uint32_t(offset), width, place) : note(address);
}

}  // namespace

#define ACCESS(size)                                                                                      \
  void __asan_load##size##_noabort(void* address) { access(address, size, __builtin_return_address(0)); } \
  void __asan_store##size##_noabort(void* address) { access(address, size, __builtin_return_address(0)); }

extern "C" {
ACCESS(1) ACCESS(2) ACCESS(4) ACCESS(8) ACCESS(16) void __asan_handle_no_return() {}
// A GPU has no access of any other size, so these count by their address wherever that is.
void __asan_loadN_noabort(void* address) { note(address); }
void __asan_storeN_noabort(void* address) { note(address); }
void __asan_before_dynamic_init() {}
void __asan_after_dynamic_init() {}
void __sanitizer_cov_trace_pc() { note(__builtin_return_address(0)); }

// Both hashes since the last call.
void take_traces(uint64_t hashes[2]) {
  note_shared_accesses();
  hashes[0] = in_both.mixed_into(std::exchange(constant_time, 0));
  hashes[1] = in_both.mixed_into(std::exchange(timing_safe, 0));
  in_both = {};
}
}
