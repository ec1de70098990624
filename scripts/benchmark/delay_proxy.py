"""Forwards HTTP on loopback, holding each request back. Arguments: a listening descriptor, a port, milliseconds."""

import fcntl
import os
import socket
import sys
import time
from contextlib import suppress
from threading import Thread

_CHUNK_BYTES = 1 << 18


def _forward_requests(client: socket.socket, server: socket.socket, delay_seconds: float) -> None:
    with suppress(OSError):
        while data := client.recv(_CHUNK_BYTES):
            # Readers send no bodies and await each reply, so a request starts where a read does.
            if data.startswith((b"GET ", b"HEAD ")):
                time.sleep(delay_seconds)
            server.sendall(data)
    _hang_up(server)


def _forward_replies(server: socket.socket, client: socket.socket) -> None:
    """Splices, so that the proxy takes little processor time from the program being timed."""
    read_end, write_end = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, _CHUNK_BYTES)
    with suppress(OSError):
        while waiting := os.splice(server.fileno(), write_end, _CHUNK_BYTES):
            while waiting:
                waiting -= os.splice(read_end, client.fileno(), waiting)
    os.close(read_end)
    os.close(write_end)
    _hang_up(client)


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _serve(client: socket.socket, port: int, delay_seconds: float) -> None:
    with client, socket.create_connection(("127.0.0.1", port)) as server:
        for connection in client, server:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        requests = Thread(target=_forward_requests, args=(client, server, delay_seconds))
        requests.start()
        _forward_replies(server, client)
        requests.join()


def main() -> None:
    descriptor, port, milliseconds = map(int, sys.argv[1:])
    listener = socket.socket(fileno=descriptor)
    while True:
        client, _ = listener.accept()
        Thread(target=_serve, args=(client, port, milliseconds / 1000), daemon=True).start()


if __name__ == "__main__":
    main()
