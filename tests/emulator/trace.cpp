// Hashes the branches and addresses of code built as test_constant_time.py does, in order. g++ calls these hooks.
#include <stdint.h>

namespace {
uint64_t hash;
void note(const void* address) { hash = (hash ^ hash >> 29 ^ uint64_t(address)) * 0x9e3779b97f4a7c15; }
}  // namespace

#define ACCESS(size)                                                 \
  void __asan_load##size##_noabort(void* address) { note(address); } \
  void __asan_store##size##_noabort(void* address) { note(address); }

extern "C" {
ACCESS(1) ACCESS(2) ACCESS(4) ACCESS(8) ACCESS(16) ACCESS(N) void __asan_handle_no_return() {}
void __asan_before_dynamic_init() {}
void __asan_after_dynamic_init() {}
void __sanitizer_cov_trace_pc() { note(__builtin_return_address(0)); }

// The hash since the last call.
uint64_t take_trace() {
  const uint64_t taken = hash;
  hash = 0;
  return taken;
}
}
