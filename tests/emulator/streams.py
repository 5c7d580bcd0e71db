"""The emulator's streams. Work runs only when it is waited for, so a missing wait shows.

If EMULATOR_SOFT_ERROR is set, the launch with that number, from 1, gets a bit of its download flipped. With
EMULATOR_CAPTURING, every stream says that it is being captured.
"""

import contextlib
import ctypes
import os
import threading
from collections import defaultdict, deque
from itertools import accumulate, pairwise

from emulator.device import EmulatedDevice
from tuner.device.interface import ALREADY_CURRENT


class EmulatedStreams(EmulatedDevice):
    def __init__(self, index=0):
        super().__init__(index)
        self._queues, self._lock, self._launches = defaultdict(deque), threading.RLock(), 0
        self._faulty = True
        self._variables = set()
        self.pin, self.unpin, self._handles = self.allocate, self.release, iter(range(100, 2**31))

    def current(self):
        return ALREADY_CURRENT

    def device_of(self, address):
        return next((0 for start, memory in self._memory.items() if start <= address < start + len(memory)), None)

    def variable(self, module, symbol):
        address, size = super().variable(module, symbol)
        self._variables.add(address)
        return address, size

    def new_stream(self):
        return next(self._handles)

    def drop_stream(self, stream):
        assert not self._queues.pop(stream, None)

    def borrow(self, size, stream):
        address = self.allocate(size)
        ctypes.memset(address, 0xEE, size)
        return address

    def give_back(self, address, stream):
        self._queues[stream].append(lambda: self.release(address))

    def prepare(self, launch):
        spans = list(pairwise(accumulate(map(len, launch.parameters), initial=0)))
        return lambda data, stream: self.enqueue(launch._replace(parameters=[data[a:b] for a, b in spans]), stream)

    def is_capturing(self, stream):
        return "EMULATOR_CAPTURING" in os.environ

    def beside_a_capture(self):
        return contextlib.nullcontext()

    def enqueue(self, launch, stream):
        def run():
            self._launches += 1
            self.launch(launch)

        self._queues[stream].append(run)

    def copy(self, to, source, size, stream):
        # CUDA reads such memory before the call returns.
        pageable = self.device_of(source) is None and source not in self._variables
        source = ctypes.string_at(source, size) if pageable else source

        def run():
            ctypes.memmove(to, source, size)
            if size and str(self._launches) == os.environ.get("EMULATOR_SOFT_ERROR") and self._faulty:
                ctypes.c_ubyte.from_address(to).value ^= 1
                self._faulty = False

        self._queues[stream].append(run)

    def fill(self, address, byte, size, stream):
        self._queues[stream].append(lambda: ctypes.memset(address, byte, size))

    def follow(self, stream, earlier):
        reached = threading.Event()  # As a CUDA event, it stands for the work so far and not for any that comes later.
        self._queues[earlier].append(reached.set)

        def catch_up():
            while not reached.is_set():
                self._queues[earlier].popleft()()

        self._queues[stream].append(catch_up)

    def wait(self, stream):
        with self._lock:
            while self._queues[stream]:
                self._queues[stream].popleft()()

    def step(self, stream):
        """Runs its next piece of work, if it has any."""
        pending = bool(self._queues[stream])
        if pending:
            self._queues[stream].popleft()()
        return pending
