"""Objects between a worker and its parent."""

from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe

import numpy as np
import pytest

from tuner.messages import receive_message, send_message


def test_arrays_of_any_size_and_layout_arrive_whole_and_in_order():
    large = np.random.default_rng(0).random((700, 300))
    arrays = [large, large[:2], large.T, large[:, ::2], large[:0], np.frombuffer(large.tobytes(), np.uint8)]
    ours, theirs = Pipe()
    with ours, theirs, ThreadPoolExecutor(1) as thread:
        thread.map(send_message, [ours, ours], [arrays, "next"])
        arrived = receive_message(theirs)
        assert receive_message(theirs) == "next"
    assert list(map(np.array_equal, arrived, arrays)) == [True] * len(arrays)
    assert arrived[0].flags.writeable


def test_a_sender_that_ends_in_the_middle_of_an_array_is_noticed():
    ours, theirs = Pipe()
    with ours:
        ours.send((b"", [100]))
    with theirs, pytest.raises(EOFError):
        receive_message(theirs)
