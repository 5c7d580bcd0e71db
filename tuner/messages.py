"""Objects between a worker and its parent. Large arrays go as they lie, where pickle would copy them several times."""

import pickle
from multiprocessing.connection import Connection
from typing import Any

_LARGE_BYTES = 2**16  # For less, a copy is quicker than another system call.


def send_message(connection: Connection, message: object) -> None:
    large = list[memoryview]()

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        data = buffer.raw()
        if data.nbytes >= _LARGE_BYTES:
            large.append(data)
        return data.nbytes < _LARGE_BYTES

    pickled = pickle.dumps(message, protocol=5, buffer_callback=is_small)
    connection.send((pickled, [data.nbytes for data in large]))
    for data in large:
        with open(connection.fileno(), "wb", closefd=False) as file:
            file.write(data)


def receive_message(connection: Connection) -> Any:
    pickled, sizes = connection.recv()
    return pickle.loads(pickled, buffers=[_read(connection, size) for size in sizes])


def _read(connection: Connection, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    with open(connection.fileno(), "rb", buffering=0, closefd=False) as file:
        while rest:
            count = file.readinto(rest)
            if not count:
                raise EOFError
            rest = rest[count:]
    return data
