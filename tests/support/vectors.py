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


def gcm_vectors(key_bits, decrypt, batch, **_):
    """Yields (problem, inputs, outputs) for those with a 96-bit nonce and a whole tag. A batch has all of them."""
    with open_vector_file(f"ciphers/AES/GCM/gcm{'Decrypt' if decrypt else 'EncryptExtIV'}{key_bits}.rsp", "r") as file:
        records = [dict(re.findall(r"(\w+) = ?(\w*)", text)) for text in file.read().split("Count")[1:]]
    messages = []
    for vector in (one for one in records if (len(one["IV"]), len(one["Tag"])) == (24, 32)):
        key, nonce, aad, sealed, tag = _hex(vector, "Key", "IV", "AAD", "CT", "Tag")
        plain = bytes.fromhex(vector["PT"]) if "PT" in vector else bytes(len(sealed))  # The others are forged.
        inputs = {"key": key, "nonce": nonce, "aad": aad, "in": sealed if decrypt else plain, "tag": tag}
        messages.append((inputs, {"out": plain if decrypt else sealed, "tag": tag, "ok": bytes(["PT" in vector])}))
    if not batch:
        yield from (({"size": len(one["in"]), "aad_size": len(one["aad"])}, one, outputs) for one, outputs in messages)
        return
    given, wanted = ({name: [one[name] for one in side] for name in side[0]} for side in zip(*messages, strict=True))
    inputs = {name: b"".join(given[name]) for name in ("aad", "in")}
    inputs |= {f"{name}s": np.array(list(map(list, given[name])), np.uint8) for name in ("key", "nonce", "tag")}
    for name, parts in (("spans", given["in"]), ("aad_spans", given["aad"])):
        lengths = np.array(list(map(len, parts)), np.uint64)
        inputs[name] = np.stack([np.cumsum(lengths) - lengths, lengths], axis=1)
    outputs = {"out": b"".join(wanted["out"]), "tags": b"".join(wanted["tag"]), "ok": b"".join(wanted["ok"])}
    yield {"size": len(inputs["in"]), "aad_size": len(inputs["aad"]), "count": len(messages)}, inputs, outputs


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


# NIST's "ParallelHash_samples.pdf", from its Cryptographic Standards and Guidelines: (B, S, the digest) by strength.
_PARALLELHASH_SAMPLES = {
    128: [
        (8, b"", "ba8dc1d1d979331d3f813603c67f72609ab5e44b94a0b8f9af46514454a2b4f5"),
        (8, b"Parallel Data", "fc484dcb3f84dceedc353438151bee58157d6efed0445a81f165e495795b7206"),
        (12, b"Parallel Data", "f7fd5312896c6685c828af7e2adb97e393e7f8d54e3c2ea4b95e5aca3796e8fc"),
    ],
    256: [
        (
            8,
            b"",
            "bc1ef124da34495e948ead207dd9842235da432d2bbc54b4c110e64c45110553"
            "1b7f2a3e0ce055c02805e7c2de1fb746af97a1dd01f43b824e31b87612410429",
        ),
        (
            8,
            b"Parallel Data",
            "cdf15289b54f6212b4bc270528b49526006dd9b54e2b6add1ef6900dda3963bb"
            "33a72491f236969ca8afaea29c682d47a393c065b38e29fae651a2091c833110",
        ),
        (
            12,
            b"Parallel Data",
            "69d0fcb764ea055dd09334bc6021cb7e4b61348dff375da262671cdec3effa8d"
            "1b4568a6cce16b1cad946ddde27f6ce2b8dee4cd1b24851ebf00eb90d43813e9",
        ),
    ],
}


def parallelhash_vectors(bits):
    """Yields (problem, inputs, outputs). A sample has three leaves or six, and leaf i counts up from 16 i."""
    for block, customization, digest in _PARALLELHASH_SAMPLES[bits]:
        message = bytes(16 * leaf + at for leaf in range({8: 3, 12: 6}[block]) for at in range(block))
        problem = {"size": len(message), "block_length": block, "customization_length": len(customization)}
        yield problem, {"message": message, "customization": customization}, {"digest": bytes.fromhex(digest)}
