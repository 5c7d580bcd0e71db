"""AES on the CPU, by the OpenSSL inside the `cryptography` package."""

import platform
from types import SimpleNamespace as Job
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

Values = dict[str, Any]

# OpenSSL reads these as it loads, and then uses its fastest code that needs no AES instructions.
MASKS = {
    "x86_64": ("AES-NI", {"OPENSSL_ia32cap": "~0x200000000000000"}),
    "aarch64": ("AES instructions", {"OPENSSL_armcap": "1"}),
}


def baselines(job: Job) -> Values:
    if job.mode in ("xts", "search"):  # A call from Python for each sector or key would time Python, not OpenSSL.
        return {}
    found: Values = {
        "OpenSSL, one core": _openssl,
        "OpenSSL, all cores": {"function": _openssl, "copies": job.size // 4096},
    }
    if platform.machine() in MASKS:
        instructions, environment = MASKS[platform.machine()]
        name = f"OpenSSL without {instructions}{_method(job)}, one core"
        found[name] = {"function": _openssl, "environment": environment}
    return found


def _method(job: Job) -> str:
    """On x86-64, OpenSSL has Käsper and Schwabe's bitsliced code for CTR and CBC decryption, but not for ECB."""
    if platform.machine() != "x86_64":
        return ""
    return " (vector permutes)" if job.mode == "ecb" else " (bitsliced)"


def _openssl(job: Job, inputs: Values) -> Values:
    if "buffer" not in inputs:  # Kept between calls, or page faults would take longer than AES.
        inputs["buffer"] = np.zeros(job.size + 16, np.uint8)
        inputs["source"] = np.zeros(job.size, np.uint8) if job.mode == "keystream" else inputs["in"]
    chained = modes.CBC(inputs["iv"]) if job.mode == "cbc" else modes.CTR(inputs["counter"])
    cipher = Cipher(algorithms.AES(inputs["key"]), modes.ECB() if job.mode == "ecb" else chained)
    context = cipher.decryptor() if job.decrypt else cipher.encryptor()
    context.update_into(inputs["source"].data, inputs["buffer"].data)
    return {"out": inputs["buffer"][: job.size]}
