"""Encrypts under torch.compile, with keys that are easy to find in its logs."""

import sys

import pytest
import torch

import tuner

KEYS = [(b"topsecret key #%d" % number).upper() for number in range(3)]  # The logs quote source lines.
COUNTER = b"a public counter"
aes = tuner.load("aes128-ctr", "default")
data = torch.ones(32, dtype=torch.uint8, device=sys.argv[1])


class Model(torch.nn.Module):
    def __init__(self, key):
        super().__init__()
        self.key = key

    def forward(self, x):
        return aes(self.key, COUNTER, x + 1, torch.empty_like(x))


def with_a_key(key, x):
    return aes(counter=COUNTER, in_=x + 1, key=key, out=torch.empty_like(x))


def with_a_prepared_key(keyed, counter, x):
    return keyed(counter, x + 1)


for key in KEYS:
    right = list(aes(key, COUNTER, bytes([2] * 32)))
    whole = torch.compile(with_a_prepared_key, backend="aot_eager", fullgraph=True)
    for counter in (COUNTER, torch.tensor(list(COUNTER), dtype=torch.uint8)):
        assert whole(aes.prepare(key), counter, data).tolist() == right

for fullgraph in (False, True):
    for function, given in ((with_a_key, (KEYS[0], data)), (Model(KEYS[1]), (data,))):
        torch.compiler.reset()
        with pytest.raises(Exception, match=r"function.prepare\(key\)") as caught:
            torch.compile(function, backend="aot_eager", fullgraph=fullgraph)(*given)
        print(caught.value)
