// The choices a variant makes. template.toml describes each.
#pragma once

namespace aes {

enum class Mode { ctr, keystream, ecb, cbc, xts, search };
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

template <Method method>
constexpr bool kIsHybrid = method == Method::hybrid || method == Method::hybrid_shared;

}  // namespace aes
