"""NIST's and RFC 3686's vectors, from the cryptography-vectors package, as each kernel's inputs and outputs."""

import re

import numpy as np
from cryptography_vectors import open_vector_file

_KNOWN_ANSWER = ("GFSbox", "KeySbox", "VarKey", "VarTxt")


def _read(path, folder="ciphers/AES"):
    with open_vector_file(f"{folder}/{path}", "r") as file:
        paragraphs = file.read().replace("\r", "").split("\n\n")
    records = (dict(re.findall(r"^(\w+) = (\w*)", paragraph, re.MULTILINE)) for paragraph in paragraphs)
    return [record for record in records if record]


def _hex(vector, *names):
    return [bytes.fromhex(vector[name]) for name in names]


def aes_vectors(mode, key_bits, decrypt, **_):
    """Yields (problem, inputs, outputs)."""
    if mode == "xts":
        for vector in _read(f"XTS/tweak-dataunitseqno/XTSGenAES{key_bits}.rsp"):
            if int(vector["DataUnitLen"]) % 8 == 0:  # The others are not whole bytes.
                key, source, result = _hex(vector, "Key", *(("CT", "PT") if decrypt else ("PT", "CT")))
                inputs = {"key": key, "first_sector": int(vector["DataUnitSeqNumber"]), "in": source}
                yield {"size": len(source), "sector_size": len(source)}, inputs, {"out": result}
        return
    family = "CBC" if mode == "cbc" else "ECB"
    for kind in (*_KNOWN_ANSWER, "MMT"):
        for vector in _read(f"{family}/{family}{kind}{key_bits}.rsp"):
            key, plain, cipher = _hex(vector, "KEY", "PLAINTEXT", "CIPHERTEXT")
            if mode in ("ecb", "cbc"):
                source, result = (cipher, plain) if decrypt else (plain, cipher)
                inputs = {"key": key, "iv": bytes.fromhex(vector.get("IV", "")), "in": source}
                yield {"size": len(source)}, inputs, {"out": result}
            elif mode == "search":
                first = ((int.from_bytes(key) - 37) % 2**key_bits).to_bytes(len(key))
                inputs = {"first_key": first, "plaintext": plain[-16:], "ciphertext": cipher[-16:]}
                yield {"keys": 50}, inputs, {"found": (37).to_bytes(8, "little"), "tried": (50).to_bytes(8, "little")}
            else:  # A counter block's keystream is its encryption.
                yield {"size": 16}, {"key": key, "counter": plain[-16:], "in": bytes(16)}, {"out": cipher[-16:]}
    if mode in ("ctr", "keystream"):
        for vector in _read(f"CTR/aes-{key_bits}-ctr.txt"):
            key, counter, plain, cipher = _hex(vector, "KEY", "IV", "PLAINTEXT", "CIPHERTEXT")
            result = cipher if mode == "ctr" else bytes(a ^ b for a, b in zip(plain, cipher, strict=True))
            yield {"size": len(plain)}, {"key": key, "counter": counter, "in": plain}, {"out": result}


def sha3_vectors(bits, shake, mixed, **_):
    """Yields (problem, inputs, outputs). A mixed kernel gets all messages with one output length as a batch."""
    folder, stem = ("hashes/SHAKE", f"SHAKE{bits}") if shake else ("hashes/SHA3", f"SHA3_{bits}")
    batches = {}
    for kind in ("ShortMsg", "LongMsg", "VariableOut")[: 2 + shake]:
        for index, vector in enumerate(_read(f"{stem}{kind}.rsp", folder)):
            message, digest = _hex(vector, "Msg", "Output" if shake else "MD")
            message = message[: int(vector.get("Len", 8 * len(message))) // 8]
            batches.setdefault((kind, len(digest), mixed or index), []).append((message, digest))
    for batch in batches.values():
        messages, digests = zip(*batch, strict=True)
        inputs = {"messages": b"".join(messages), "offsets": np.cumsum([0, *map(len, messages)], dtype=np.uint64)}
        sizes = {"size": len(inputs["messages"]), "length": len(messages[0]), "digest_length": len(digests[0])}
        yield sizes | {"count": len(batch)}, inputs, {"digests": b"".join(digests)}
