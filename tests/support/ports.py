import random
import socket

_random = random.SystemRandom()


def free_port():
    """Free for TCP and UDP on loopback, and below the range that the kernel hands out by itself."""
    while True:
        port = _random.randrange(12_000, 32_000)
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            try:
                tcp.bind(("127.0.0.1", port))
                udp.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
