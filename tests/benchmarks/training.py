"""A small transformer's training loop. Prints how many steps it took, and their seconds.

python tests/benchmarks/training.py STEPS [SECONDS]
"""

import math
import sys
import time

import torch
from torch import nn

WORDS, WIDTH, LAYERS, BATCH, LENGTH = 8192, 512, 6, 32, 256


def train(most_steps, most_seconds=math.inf, device="cuda"):
    torch.manual_seed(0)
    with torch.device(device):
        layers = (nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True) for _ in range(LAYERS))
        model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *layers, nn.Linear(WIDTH, WORDS))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    start = time.monotonic()
    steps = 0
    while steps < most_steps and time.monotonic() - start < most_seconds:
        words = torch.randint(WORDS, (BATCH, LENGTH)).to(device)
        with torch.autocast(device, torch.bfloat16):
            loss = nn.functional.cross_entropy(model(words).flatten(0, 1), words.roll(-1, 1).flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        steps += 1
    print(f"{steps} steps in {time.monotonic() - start:.2f} s, loss {loss.item():.3f}")


if __name__ == "__main__":
    train(*map(float, sys.argv[1:]))
