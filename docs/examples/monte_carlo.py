"""The count of monte_carlo.cu, from OpenSSL's keystream on the CPU.

python monte_carlo.py SEED POINTS
"""

import sys

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

BATCH_POINTS = 2**20


def count_inside(seed: int, total: int) -> int:
    stream, inside = Cipher(algorithms.AES(seed.to_bytes(16)), modes.CTR(bytes(16))).encryptor(), 0
    for done in range(0, total, BATCH_POINTS):
        words = np.frombuffer(stream.update(bytes(8 * min(BATCH_POINTS, total - done))), "<u4")
        x, y = (words >> 1).astype(np.uint64).reshape(-1, 2).T
        inside += int(np.count_nonzero(x * x + y * y < 2**62))
    return inside


if __name__ == "__main__":
    if len(sys.argv) != 3 or not all(word.isdecimal() for word in sys.argv[1:]) or int(sys.argv[2]) == 0:
        sys.exit("usage: python monte_carlo.py SEED POINTS")
    seed, total = map(int, sys.argv[1:])
    inside = count_inside(seed, total)
    print(f"{inside} inside, pi is about {4 * inside / total:.6f}")
