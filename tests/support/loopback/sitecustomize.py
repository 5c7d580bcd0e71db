"""On a process's path, this keeps its sockets on the loopback. Dask would look up its route to a public address."""

import sys


def _refuse_other_hosts(event, arguments):
    address = arguments[1] if event in ("socket.connect", "socket.bind", "socket.sendto") else None
    if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1", "localhost"):
        raise OSError(f"{address[0]} is not the loopback")


sys.addaudithook(_refuse_other_hosts)
