"""The chain on one CPU core, as one call of OpenSSL's CBC encryption, so that Python is not in the loop."""

from types import SimpleNamespace as Job
from typing import Any

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

Values = dict[str, Any]


def baselines(job: Job) -> Values:
    return {"OpenSSL, one core": _openssl}


def _openssl(job: Job, inputs: Values) -> Values:
    if "context" not in inputs:  # Kept between calls, since making one takes as long as a thousand steps.
        inputs["context"] = Cipher(algorithms.AES(inputs["key"]), modes.CBC(inputs["first"])).encryptor()
        inputs["addends"] = bytearray(inputs["addend"] * job.steps)
        inputs["buffer"] = bytearray(16 * job.steps + 16)
        inputs["previous"] = inputs["first"]
    # CBC carries on from the previous call's last block, so the first addend cancels that and starts the chain again.
    restart = int.from_bytes(inputs["previous"]) ^ int.from_bytes(inputs["first"]) ^ int.from_bytes(inputs["addend"])
    inputs["addends"][:16] = restart.to_bytes(16)
    end = inputs["context"].update_into(inputs["addends"], inputs["buffer"])
    inputs["previous"] = bytes(inputs["buffer"][end - 16 : end])
    return {"last": inputs["previous"]}
