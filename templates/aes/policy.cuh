// The choices a variant makes. template.toml describes each.
#pragma once

namespace aes {

enum class Method { ttable, bytewise, bitsliced, hybrid, hybrid_shared };
enum class Memory { shared, constant, global, computed, circuit };
enum class Addressing { shift, prmt, dp4a };
enum class Rotation { shifts, byte_perm, funnel };
enum class LastRound { ttable, sbox, wide, packed };
enum class KeyStore { parameters, shared, registers, shuffle };
enum class CounterCache { off, tables, constant, planes };
enum class Staging { direct, shared };
enum class KeyCache { off, tables, constant };
enum class Decide { block, word, byte };
enum class Unroll { none = 1, pairs = 2, full = 16 };

// The two hybrids are one method. They differ only in where the table warps look up what changes between counters.
template <Method named>
struct MethodChoice {
  static constexpr Method method = named == Method::hybrid_shared ? Method::hybrid : named;
  static constexpr CounterCache hybrid_cache = named == Method::hybrid ? CounterCache::constant : CounterCache::tables;
};

}  // namespace aes
