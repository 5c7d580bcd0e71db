// The choices a variant makes. template.toml describes each.
#pragma once

namespace aes {

enum class Memory { shared, constant, global };
enum class Addressing { shift, prmt, dp4a };
enum class Rotation { shifts, byte_perm, funnel };
enum class LastRound { ttable, sbox, packed };
enum class KeyStore { parameters, shared };
enum class CounterCache { off, tables, constant };

}  // namespace aes
