"""AES-GCM on the CPU, by the OpenSSL inside the `cryptography` package."""

from types import SimpleNamespace as Job
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

Values = dict[str, Any]


def baselines(job: Job) -> Values:
    if job.batch:  # A call from Python for each message would time Python, not OpenSSL.
        return {}
    return {"OpenSSL, one core": _openssl, "OpenSSL, all cores": {"function": _openssl, "copies": job.size // 4096}}


def _openssl(job: Job, inputs: Values) -> Values:
    if "buffer" not in inputs:  # Kept between calls, or page faults would take longer than AES.
        inputs["buffer"] = np.zeros(job.size + 16, np.uint8)
    cipher = Cipher(algorithms.AES(inputs["key"]), modes.GCM(inputs["nonce"], inputs.get("tag")))
    context: Any = cipher.decryptor() if job.decrypt else cipher.encryptor()
    context.authenticate_additional_data(inputs["aad"].data)
    context.update_into(inputs["in"].data, inputs["buffer"].data)
    context.finalize()  # A decryption raises here if the tag is wrong.
    return {"out": inputs["buffer"][: job.size]} | ({"ok": np.array([True])} if job.decrypt else {"tag": context.tag})
