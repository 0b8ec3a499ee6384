"""Keeps every Python process of these tests on loopback, whatever its libraries' defaults."""

import socket
import sys

LOOPBACK = {"127.0.0.1", "::1", "localhost"}


def refuse_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        if arguments[0].family not in (socket.AF_INET, socket.AF_INET6):
            return
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in LOOPBACK:
        raise PermissionError(f"the tests stay on loopback, so {event} to {host!r} is refused")


sys.addaudithook(refuse_other_hosts)
